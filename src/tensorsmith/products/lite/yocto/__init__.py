"""Write a Yocto layer for the Lite interpreter: `choose` decides, `render` spells it, `folder` writes it."""
