"""The pages: single HTML files that work offline."""
