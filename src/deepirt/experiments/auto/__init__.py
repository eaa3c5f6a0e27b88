"""`deepirt auto`: from a log to a model to deploy, with the evidence for it."""
