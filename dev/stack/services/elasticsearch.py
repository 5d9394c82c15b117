"""One Elasticsearch node: Elastic's own minimal distribution, from Maven Central."""

import os
from pathlib import Path

from dev.paths import CACHE
from dev.stack.commands import run, say
from dev.stack.ports import port
from dev.stack.service import Service, folder, http_connection, prefix
from dev.stack.services.search_node import JVM_OPTIONS, LOGGING, cluster_is_ready, node_settings, without_root

VERSION = "9.1.5"
ARTIFACT = f"org.elasticsearch.distribution.integ-test-zip:elasticsearch:{VERSION}:zip"
UNPACK_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:unpack"
PROGRAMS = prefix("elasticsearch")
JAVA_HOME = PROGRAMS / "lib/jvm"
DISTRIBUTION = PROGRAMS / f"elasticsearch-{VERSION}"
# conda-forge's Java has its own list of authorities, which lacks any that were added to this machine.
SYSTEM_TRUST_STORE = Path("/etc/ssl/certs/java/cacerts")


def define() -> Service:
    home = folder("elasticsearch")
    return Service(
        name="elasticsearch",
        packages=["maven=3", "openjdk=21"],
        ports=[port("elasticsearch"), port("elasticsearch-transport")],
        files={
            "config/elasticsearch.yml": node_settings("elasticsearch") + "xpack.security.enabled: false\n",
            "config/log4j2.properties": LOGGING,
            "config/jvm.options": JVM_OPTIONS + "-Djava.io.tmpdir=${ES_TMPDIR}\n",
        },
        env={
            "ES_JAVA_HOME": str(JAVA_HOME),
            "ES_PATH_CONF": str(home / "config"),
            "ES_TMPDIR": str(home / "tmp"),
        },
        prepare=_prepare,
        processes={"server": without_root([DISTRIBUTION / "bin/elasticsearch"])},
        healthy=lambda: cluster_is_ready("elasticsearch"),
        connection=http_connection("elasticsearch", port("elasticsearch")),
    )


def _prepare() -> None:
    (folder("elasticsearch") / "tmp").mkdir(exist_ok=True)
    stamp = DISTRIBUTION / "unpacked.stamp"
    if not stamp.exists():
        say(f"elasticsearch: fetching {ARTIFACT}")
        run(
            [
                *(PROGRAMS / "bin/mvn", "--batch-mode", "--quiet", UNPACK_GOAL),
                f"-Dartifact={ARTIFACT}",
                f"-DoutputDirectory={PROGRAMS}",
                f"-DmarkersDirectory={DISTRIBUTION}",
                f"-Dmaven.repo.local={CACHE / 'maven'}",
                *(
                    [f"-Djavax.net.ssl.trustStore={SYSTEM_TRUST_STORE}"]
                    if SYSTEM_TRUST_STORE.exists()
                    else []
                ),
            ],
            {**os.environ, "JAVA_HOME": str(JAVA_HOME)},
        )
        stamp.touch()
