"""Renders tables, figures and the HTML report. The studies decide what they contain."""
