"""What a plan is made of: choices, steps, actions and placeholders, and the recipes that make it."""
