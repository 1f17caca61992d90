"""The study `variance`: methods that penalise the variance of risk between domains."""
