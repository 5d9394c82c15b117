"""Checks the server settings and grants that reading the log needs, and words the remedy for each."""

from collections.abc import Iterator

from rowferry.connectors.sql.table_identity import ask_if_allowed
from rowferry.errors import PermanentError
from rowferry.sources.sql.changes.binlog.server import Server, is_access_denied
from rowferry.sources.sql.statements.fragments import sql
from rowferry.util.versions import version_of

_DAY = 86_400
_VARIABLES = """SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'log_bin', 'binlog_format',
    'binlog_row_image', 'log_replica_updates', 'log_slave_updates', 'binlog_expire_logs_seconds',
    'binlog_expire_logs_auto_purge', 'binlog_order_commits', 'gtid_mode', 'wsrep_on', 'basedir',
    'aurora_version', 'innodb_read_only', 'binlog_storage_engine')"""
_RDS_RETENTION = "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'"
# Seven days, the most that RDS allows.
_KEEP_ON_RDS = "Run CALL mysql.rds_set_configuration('binlog retention hours', 168);"


def problems(server: Server) -> Iterator[str]:
    """Yield what stops the log from being read."""
    variables = _variables(server)
    if refusal := _why_unsupported(variables):
        yield refusal
        return
    for name, needed in (("binlog_format", "ROW"), ("binlog_row_image", "FULL")):
        if variables.get(name, needed) != needed:
            yield (
                f"The server's {name} is {variables[name]}, so its log does not name every changed row. "
                f"{_setting(variables, name, repr(needed))} Programs that write must then connect anew."
            )
    missing, restart = [], _restart(variables)
    try:
        status = server.status()
        if server.excludes(status, server.schema):
            remedy = "Add binlog-do-db" if status.only_schemas else "Remove binlog-ignore-db"
            yield f"The server leaves {server.schema} out of its log. {remedy}={server.schema} {restart}"
        name = "log_replica_updates" if "log_replica_updates" in variables else "log_slave_updates"
        if variables[name] != "ON" and (role := _applying_role(server, variables)):
            yield f"The server is {role} that does not log what it applies. Set {name}=ON {restart}"
    except PermanentError as error:
        if not is_access_denied(error):
            raise
        missing.append("REPLICATION CLIENT")
    try:
        server.check_access()
    except PermanentError as error:
        if is_access_denied(error):
            missing.append("REPLICATION SLAVE")
        else:
            yield str(error)
    if missing:
        yield f"The login may not read the binary log. {_grant(server, ', '.join(missing), '*.*')}"


def advice(server: Server) -> Iterator[str]:
    """Yield warnings about settings that work, but can cost a reconcile, a wait or an unseen change."""
    variables = _variables(server)
    if _why_unsupported(variables):
        return
    # MySQL 5.7 counts whole days.
    seconds = int(variables.get("binlog_expire_logs_seconds", 0))
    if _is_rds(variables):
        yield from _retention_on_rds(server)
    elif 0 < seconds < _DAY and variables.get("binlog_expire_logs_auto_purge") != "OFF":
        yield (
            f"The server keeps its log for only {seconds} s, so a longer pause costs a reconcile. "
            + _setting(variables, "binlog_expire_logs_seconds", str(7 * _DAY))
        )
    if variables.get("binlog_order_commits", "ON") != "ON" and variables["gtid_mode"] != "ON":
        yield (
            "The server commits in another order than it logs, so Rowferry must wait for a moment without "
            f"commits. {_setting(variables, 'binlog_order_commits', 'ON')}"
        )
    try:
        status = server.status()
    except PermanentError as error:
        if is_access_denied(error):
            return
        raise
    if status.only_schemas or status.ignored_schemas:
        yield (
            "The server filters its log by a session's default database, so a TRUNCATE or ALTER from another "
            f"database may go unseen. Remove binlog-do-db and binlog-ignore-db {_restart(variables)}"
        )


def _variables(server: Server) -> dict[str, str]:
    return {name: value for name, value in server.db.rows(sql(_VARIABLES))}  # noqa: C416


def _is_mariadb(variables: dict[str, str]) -> bool:
    return "MariaDB" in variables["version"]


def _is_rds(variables: dict[str, str]) -> bool:
    """Tell whether it is RDS or Aurora, which have no option file, and refuse SET GLOBAL and SET PERSIST."""
    return "aurora_version" in variables or variables.get("basedir", "").startswith("/rdsdbbin/")


def _retention_on_rds(server: Server) -> Iterator[str]:
    try:
        rows = server.db.rows(sql(_RDS_RETENTION))
    except PermanentError:
        yield (
            "Unless it is told to keep the log, Amazon may remove it as soon as it can, so a pause can cost "
            f"a reconcile. {_KEEP_ON_RDS} The login may not see whether that was done. "
            f"{_grant(server, 'SELECT', 'mysql.rds_configuration')}"
        )
        return
    if (hours := int((rows and rows[0][0]) or 0)) * 3600 < _DAY:
        kept = f"keeps the log for only {hours} h" if hours else "may remove the log as soon as it can"
        yield f"Amazon {kept}, so a pause can cost a reconcile. {_KEEP_ON_RDS}"


def _grant(server: Server, privileges: str, objects: str) -> str:
    user, _, host = server.db.rows(sql("SELECT CURRENT_USER()"))[0][0].rpartition("@")
    return f"Run GRANT {privileges} ON {objects} TO {server.db.quote(user)}@{server.db.quote(host)};"


def _restart(variables: dict[str, str]) -> str:
    """Return the end of a sentence that says where to put a setting that needs a restart."""
    if not _is_rds(variables):
        return "in the [mysqld] section of its option file, and restart it."
    return f"in its DB {'cluster ' if 'aurora_version' in variables else ''}parameter group, and restart it."


def _setting(variables: dict[str, str], name: str, value: str) -> str:
    """Return a sentence that says how to change a setting on this kind of server."""
    if _is_rds(variables):
        return f"Set {name} to {value} {_restart(variables)}"
    if _is_mariadb(variables) or version_of(variables["version"]) < (8,):
        return f"Put {name} = {value} in its option file, run SET GLOBAL {name} = {value};"
    return f"Run SET PERSIST {name} = {value};"


def _why_unsupported(variables: dict[str, str]) -> str | None:
    """Say why the server has no log that Rowferry can read, or return None."""
    version = variables["version"]
    if variables.get("binlog_storage_engine"):
        return (
            "The server keeps its log in a storage engine, where Rowferry can't read it. Remove "
            f"binlog_storage_engine {_restart(variables)}"
        )
    if (8,) <= version_of(version) < (8, 0, 14):
        return f"The server is MySQL {version}. Upgrade it to 8.0.14 or later, or sync by updated_at instead."
    is_aurora = "aurora_version" in variables
    if is_aurora and variables["innodb_read_only"] == "ON":
        return "The server is a reader of Aurora, which has no binary log. Connect to the cluster's writer."
    if variables["log_bin"] == "ON":
        return None
    if is_aurora:
        remedy = _setting(variables, "binlog_format", "'ROW'")
    elif _is_rds(variables):
        remedy = "Turn its automated backups on, by a backup retention period of a day or more."
    else:
        also = "a server_id" if version_of(version) < (8,) else "remove any skip-log-bin"
        also = "binlog_format = ROW" if _is_mariadb(variables) else also
        remedy = f"Set log_bin, and {also}, {_restart(variables)}"
    return f"The server keeps no binary log. {remedy}"


def _applying_role(server: Server, variables: dict[str, str]) -> str | None:
    """Say in what role the server applies other servers' changes, if in any.

    Group Replication needs no question: it does not start on a server that would not log them.
    """
    if variables.get("wsrep_on") == "ON":
        return "a node of Galera"
    if _is_mariadb(variables):
        # Its list of channels needs one more privilege, so without that only a running replica shows.
        [(_, running)] = server.db.rows(sql("SHOW GLOBAL STATUS LIKE 'Slaves_running'"))
        channels = ask_if_allowed(
            lambda text: server.db.rows(sql(text), planning=True), "SHOW ALL SLAVES STATUS"
        )
        return "a replica" if int(running) or channels else None
    word = "REPLICA" if version_of(server.info.version) >= (8, 0, 22) else "SLAVE"
    return "a replica" if server.db.rows(sql(f"SHOW {word} STATUS"), planning=True) else None
