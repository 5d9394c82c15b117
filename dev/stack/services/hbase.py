"""Standalone HBase and its Thrift gateway, from Apache's jars on Maven Central."""

from pathlib import Path

from dev.stack import maven
from dev.stack.ports import HOST, port
from dev.stack.service import Service, folder

VERSION = "2.6.1"
ARTIFACTS = [
    f"org.apache.hbase:hbase-server:{VERSION}",
    f"org.apache.hbase:hbase-thrift:{VERSION}",
    "org.slf4j:slf4j-simple:1.7.36",
]
OPENED_PACKAGES = (
    "java.nio",
    "sun.nio.ch",
    "java.lang",
    "java.lang.reflect",
    "jdk.internal.misc",
    "java.util",
)
NO_SERVER = -1


def define() -> Service:
    return Service(
        name="hbase",
        packages=maven.packages(java_version=17),
        ports=[port(name) for name in ("hbase", "hbase-master", "hbase-region", "hbase-zookeeper")],
        files={"config/hbase-site.xml": _settings()},
        prepare=lambda: maven.fetch("hbase", ARTIFACTS),
        processes={
            "server": [*java(), "-Xmx768m", "org.apache.hadoop.hbase.master.HMaster", "start"],
            "gateway": [*java(), "-Xmx256m", "org.apache.hadoop.hbase.thrift.ThriftServer", "start"],
        },
        healthy=_answers,
        connection={"conn_type": "generic", "host": HOST, "port": port("hbase"), "extra": {}},
    )


def java() -> list[str | Path]:
    """The start of a command that runs one of HBase's classes with this server's settings."""
    return [
        *maven.java("hbase")[:-1],
        f"{folder('hbase') / 'config'}:{maven.jars('hbase')}/*",
        *("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"),
        *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES),
    ]


def _settings() -> str:
    home = folder("hbase")
    settings = {
        "hbase.rootdir": (home / "data").as_uri(),
        "hbase.tmp.dir": home / "tmp",
        "hbase.unsafe.stream.capability.enforce": "false",  # a local folder in place of HDFS
        "hbase.wal.provider": "filesystem",
        "hbase.zookeeper.quorum": HOST,
        "hbase.zookeeper.property.clientPort": port("hbase-zookeeper"),
        "hbase.zookeeper.property.clientPortAddress": HOST,
        "hbase.localcluster.assign.random.ports": "false",
        "hbase.master.hostname": HOST,
        "hbase.master.ipc.address": HOST,
        "hbase.master.port": port("hbase-master"),
        "hbase.master.info.port": NO_SERVER,
        "hbase.master.wait.on.regionservers.timeout": 500,
        "hbase.unsafe.regionserver.hostname": HOST,
        "hbase.regionserver.ipc.address": HOST,
        "hbase.regionserver.port": port("hbase-region"),
        "hbase.regionserver.info.port": NO_SERVER,
        "hbase.regionserver.thrift.ipaddress": HOST,
        "hbase.regionserver.thrift.port": port("hbase"),
        "hbase.thrift.info.port": NO_SERVER,
    }
    properties = (f"<property><name>{k}</name><value>{v}</value></property>\n" for k, v in settings.items())
    return f"<configuration>\n{''.join(properties)}</configuration>\n"


def _answers() -> bool:
    # Here, since every Airflow environment imports this module for its connection.
    import happybase
    from thriftpy2.thrift import TException

    try:
        connection = happybase.Connection(HOST, port("hbase"), timeout=5000)
        try:
            connection.tables()  # refused until the master is ready
        finally:
            connection.close()
    except (TException, OSError):
        return False
    return True
