"""The routes that the ASGI entry serves directly, without Django's handler and middleware."""

from reach_admin.discovery import modules_in

urlpatterns = [
    route for module in modules_in("reach_admin.api.agent") for route in getattr(module, "urlpatterns", ())
]
