"""The API, one module for each kind of resource. `application.ROUTERS` lists them."""
