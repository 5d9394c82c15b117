"""Redis, as Celery's broker. It keeps nothing across a restart."""

import socket

from dev.stack.ports import HOST, port
from dev.stack.service import Service, prefix


def define() -> Service:
    return Service(
        name="redis",
        packages=["redis-server"],
        ports=[port("redis")],
        files={"redis.conf": f'bind {HOST}\nport {port("redis")}\nsave ""\n'},
        processes={"server": [prefix("redis") / "bin/redis-server", "redis.conf"]},
        healthy=_answers_ping,
        connection={"conn_type": "redis", "host": HOST, "port": port("redis"), "extra": {}},
    )


def _answers_ping() -> bool:
    try:
        with socket.create_connection((HOST, port("redis")), timeout=5) as server:
            server.sendall(b"PING\r\n")
            return server.recv(16) == b"+PONG\r\n"
    except OSError:
        return False
