"""Write a Yocto layer for the Lite interpreter: `choose` decides, `render` makes the text, `folder` writes it."""
