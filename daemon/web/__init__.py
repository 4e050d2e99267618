"""The live page. See docs/web.md."""
