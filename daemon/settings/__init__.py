"""One configuration: the config file, and over it the changes that the API has saved."""
