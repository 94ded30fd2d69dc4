from tests.gateway.conftest import http, start_gateway

__all__ = ["http", "start_gateway"]
