"""The MCMC driver, its kernels and the transport map."""
