"""From a sample to maximum-likelihood estimates and their covariance."""
