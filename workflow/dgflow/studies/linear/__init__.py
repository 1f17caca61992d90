"""Linear SVCs along a path of C, and the choice of C."""
