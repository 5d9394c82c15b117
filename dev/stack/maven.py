"""Java servers that conda-forge lacks: their jars come from Maven Central, with all that they depend on."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from dev.paths import CACHE
from dev.stack.commands import run, say
from dev.stack.service import prefix

COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
# conda-forge's Java has its own list of authorities, which lacks any that were added to this machine.
SYSTEM_TRUST_STORE = Path("/etc/ssl/certs/java/cacerts")

PROJECT = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>server</artifactId><version>0</version>
  <dependencies>
{}
  </dependencies>
</project>
"""
DEPENDENCY = (
    "    <dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


def packages(java_version: int = 21) -> list[str]:
    """The conda-forge packages of a service that calls `fetch`."""
    return ["maven=3", f"openjdk={java_version}"]


def java(service: str) -> list[str | Path]:
    """The start of a command that runs a class from the service's jars."""
    return [_java_home(service) / "bin/java", "-XX:-UsePerfData", "-cp", f"{jars(service)}/*"]


def jars(service: str) -> Path:
    return prefix(service) / "jars"


def fetch(service: str, artifacts: Sequence[str]) -> None:
    """Fill `jars(service)` from `group:artifact:version` names, unless it holds them already."""
    project = PROJECT.format("\n".join(DEPENDENCY.format(*name.split(":")) for name in artifacts))
    pom, stamp = prefix(service) / "pom.xml", jars(service) / "fetched.stamp"
    if stamp.exists() and stamp.read_text() == project:
        return
    say(f"{service}: fetching {', '.join(artifacts)}")
    shutil.rmtree(jars(service), ignore_errors=True)
    pom.write_text(project)
    # A repository for each service, since two Mavens that share one can spoil each other's downloads.
    repository = CACHE / f"maven-{service}"
    with FileLock(repository.with_suffix(".lock")):
        run(
            [
                *(prefix(service) / "bin/mvn", "--batch-mode", "--quiet", "--file", pom, COPY_GOAL),
                "-DincludeScope=runtime",
                "-Dmdep.prependGroupId",
                f"-DoutputDirectory={jars(service)}",
                f"-Dmaven.repo.local={repository}",
                "-Daether.dependencyCollector.impl=bf",  # reads the descriptors side by side
                *([f"-Djavax.net.ssl.trustStore={SYSTEM_TRUST_STORE}"] * SYSTEM_TRUST_STORE.exists()),
            ],
            {**os.environ, "JAVA_HOME": str(_java_home(service)), "MAVEN_OPTS": "-XX:TieredStopAtLevel=1"},
        )
    stamp.write_text(project)


def _java_home(service: str) -> Path:
    return prefix(service) / "lib/jvm"
