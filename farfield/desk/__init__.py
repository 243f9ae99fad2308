"""`farfield label`: a result's page, served live while the model learns from each label."""
