"""Build Lite on each distribution and with each compiler, and record what is proven. See docs/lite.md."""
