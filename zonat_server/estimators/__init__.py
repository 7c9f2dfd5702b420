"""Estimators of the natural gradient (regression) and of the gradient and Hessian (Stein)."""
