"""HDFS with one NameNode and one DataNode, from Apache's jars on Maven Central. Clients use WebHDFS."""

from pathlib import Path

from dev.stack import maven
from dev.stack.commands import run
from dev.stack.ports import HOST, port
from dev.stack.service import Service, folder, get_json

VERSION = "3.4.1"
ARTIFACTS = [
    *(f"org.apache.hadoop:hadoop-{name}:{VERSION}" for name in ("common", "hdfs", "hdfs-client")),
    "com.fasterxml.jackson.core:jackson-core:2.12.7",  # Maven would pick Avro's, which is too old
]
SERVERS = "org.apache.hadoop.hdfs.server"
# Without Kerberos, HDFS believes the name that a client gives. This one is the superuser.
USER = "hdfs"
LOGGING = """\
log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
"""


def define() -> Service:
    return Service(
        name="hdfs",
        packages=maven.packages(java_version=17),
        ports=[port(name) for name in ("hdfs-http", "hdfs", "datanode", "datanode-ipc", "datanode-http")],
        files={"config/hdfs-site.xml": _settings(), "config/log4j.properties": LOGGING}
        # The jars lack the web pages, and a server wants their folder all the same.
        | {f"config/webapps/{name}/index.html": "" for name in ("hdfs", "datanode", "static")},
        env={"HADOOP_USER_NAME": USER},
        prepare=_prepare,
        processes={"namenode": _java("namenode.NameNode"), "datanode": _java("datanode.DataNode")},
        healthy=_takes_writes,
        connection={"conn_type": "generic", "host": HOST, "port": port("hdfs-http"), "login": USER},
    )


def _java(server: str) -> list[str | Path]:
    return [
        *maven.java("hdfs")[:-1],
        f"{folder('hdfs') / 'config'}:{maven.jars('hdfs')}/*",
        *("-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"),
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        f"{SERVERS}.{server}",
    ]


def _prepare() -> None:
    maven.fetch("hdfs", ARTIFACTS)
    if not (folder("hdfs") / "data/dfs/name/current/VERSION").exists():
        run([*_java("namenode.NameNode"), "-format", "-force"], {"HADOOP_USER_NAME": USER})


def _settings() -> str:
    settings = {
        "fs.defaultFS": f"hdfs://{HOST}:{port('hdfs')}",
        "hadoop.tmp.dir": folder("hdfs") / "data",
        "dfs.replication": 1,
        "dfs.namenode.http-address": f"{HOST}:{port('hdfs-http')}",
        "dfs.namenode.safemode.extension": 0,
        "dfs.datanode.hostname": HOST,
        "dfs.datanode.address": f"{HOST}:{port('datanode')}",
        "dfs.datanode.ipc.address": f"{HOST}:{port('datanode-ipc')}",
        "dfs.datanode.http.address": f"{HOST}:{port('datanode-http')}",
    }
    properties = (
        f"<property><name>{name}</name><value>{value}</value></property>\n"
        for name, value in settings.items()
    )
    return f"<configuration>\n{''.join(properties)}</configuration>\n"


def _takes_writes() -> bool:
    beans = get_json(port("hdfs-http"), "/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState")
    return any(
        bean["FSState"] == "Operational" and bean["NumLiveDataNodes"] for bean in beans.get("beans", ())
    )
