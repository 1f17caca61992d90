"""Ridge regression, fitted for many values of C at once.

Over the weights w and the intercept b, it minimises this objective on n examples:

    (C/n) Σ (y − w·x − b)² + ‖w‖²

C has the same meaning as for the SVC, so a larger C is weaker regularisation. The objective is that
of scikit-learn's `Ridge(alpha=n / C)`.

`path` is the entry point. It takes one of the three `forms` of the problem, each of which comes
down to the linear systems (A + αI) x = b. `shifted_systems` solves those for every α together.
"""
