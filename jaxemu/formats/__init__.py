"""Survey files of SACC, CosmoSIS and CosmoLike."""
