from tests.support.message_servers import mail_server, webhook  # noqa: F401 (fixtures)
