"""How tables, figures and the page look, and never what they mean."""
