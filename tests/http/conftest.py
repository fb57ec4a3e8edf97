from auth.tables import no_ambient_network_settings, table  # noqa: F401
