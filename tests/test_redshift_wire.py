"""The wire protocol, message by message. The expected replies follow PostgreSQL's manual."""

import contextlib
import datetime as dt
import json
import random
import socket
import ssl
import struct
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest
from support import BINARY, Server, unique, wait_until
from wire_support import (
    GSS_REQUEST,
    SSL_REQUEST,
    SYNC,
    VERSION_3,
    Wire,
    bind,
    counted,
    describe,
    execute,
    parse,
    strings,
)

INT4, INT8, VARCHAR, DATE, TIMESTAMP, NUMERIC = 23, 20, 1043, 1082, 1114, 1700


@pytest.fixture
def wire(server):
    with Wire(server).login() as client:
        yield client


@pytest.fixture
def table(wire):
    name = unique("t")
    assert wire.query(f"CREATE TABLE {name} (n INT)").kinds == "CZ"
    return name


def count(wire, source):
    return int(wire.query(f"SELECT COUNT(*) FROM {source}").rows[0][0])


def numbers(digits):
    """A query of 10 ** digits rows."""
    ten = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(10))
    value = " + ".join(f"d{place}.n * {10**place}" for place in range(digits))
    sources = ", ".join(f"ten d{place}" for place in range(digits))
    return f"WITH ten AS ({ten}) SELECT {value} AS n FROM {sources}"


# Logging in


def test_login_reports_what_drivers_go_by(server):
    drivers = {"client_protocol_version": "2", "driver_version": "x", "os_version": "y"}
    settings = {
        "application_name": "probe",
        "options": r"-c query_group=a\ b --TimeZone=Asia/Tokyo",
    }
    with Wire(server).login(**drivers, **settings) as wire:
        reported = dict(body.decode().split("\0")[:2] for body in wire.welcome.bodies("S"))
        assert reported["server_version"] == "8.0.2"
        assert reported["application_name"] == "probe"
        assert "server_protocol_version" not in reported
        assert wire.query("SHOW query_group").rows == [[b"a b"]]
        assert wire.query("SELECT '2024-01-01 00:00+00'::TIMESTAMPTZ").rows == [
            [b"2024-01-01 09:00:00+09"]
        ]
        assert wire.query("SET application_name TO later").bodies("S") == [
            strings("application_name", "later")
        ]


def test_a_wrong_password_and_an_unknown_user_get_the_same_answer(server):
    for user in ["admin", "nobody"]:
        with Wire(server).login(user, "Wrong1234", database="absent") as wire:
            assert wire.welcome.kinds == "RE"
            assert wire.welcome.fields() == {
                "S": "FATAL",
                "C": "28000",
                "M": f'password authentication failed for user "{user}"',
            }


def test_logins_are_logged(server, wire):
    driver = unique("driver")
    for password in ["Wrong1234", None]:
        Wire(server).login(password=password, driver_version=driver).close()
    log = f"SELECT event FROM stl_connection_log WHERE driver_version = '{driver}'"
    wait_until(lambda: count(wire, f"({log})") == 4)
    assert [event.decode() for (event,) in wire.query(log).rows] == [
        "authentication failure",
        "authenticated",
        "initiating session",
        "disconnecting session",
    ]


@pytest.mark.parametrize(
    ("parameters", "code"),
    [
        ({"database": "absent"}, "3D000"),
        ({"options": "-c no_such_setting=1"}, "42704"),
        ({"options": "-x"}, "42601"),
        ({"replication": "database"}, "0A000"),
    ],
)
def test_a_login_that_cannot_be_served_is_refused(server, parameters, code):
    with Wire(server).login(**parameters) as wire:
        assert (wire.welcome.fields()["S"], wire.welcome.code) == ("FATAL", code)


def test_a_newer_client_is_told_the_version_and_kerberos_is_declined(server):
    with Wire(server) as wire:
        wire.open_with(GSS_REQUEST)
        assert wire.file.read(1) == b"N"
        wire.login(version=VERSION_3 + 2, **{"_pq_.future": "on"})
        assert wire.welcome.bodies("v") == [struct.pack("!ii", VERSION_3, 1) + b"_pq_.future\0"]
        assert wire.query("SELECT 1").rows == [[b"1"]]


def test_no_statement_runs_before_the_password(server, wire, table):
    with Wire(server) as early:
        early.open_with(VERSION_3, strings("user", "admin", "database", "dev", ""))
        early.read(until="R")
        assert early.query(f"INSERT INTO {table} VALUES (1)").code == "08P01"
    assert count(wire, table) == 0


def handshake(server, name):
    context = ssl.create_default_context(cafile=server.data / "ca.pem")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with Wire(server) as wire:
        wire.open_with(SSL_REQUEST)
        assert wire.socket.recv(1) == b"S"
        with context.wrap_socket(wire.socket, server_hostname=name) as secured:
            return secured.getpeercert(binary_form=True)


def test_the_certificate_is_kept_until_its_names_change(tmp_path):
    with Server(tmp_path) as server:
        first = handshake(server, "localhost")
        assert handshake(server, "127.0.0.1") == handshake(server, "::1") == first
        with pytest.raises(ssl.SSLCertVerificationError):
            handshake(server, "lake.test")
        announced = json.loads((server.data / "server.json").read_text())
        assert Path(announced["ca_file"]).samefile(server.data / "ca.pem")
        assert (server.data / "tls.json").stat().st_mode & 0o077 == 0
        assert (server.data / "tls.json").read_text().count("BEGIN PRIVATE KEY") == 1
        server.kill_and_restart()
        assert handshake(server, "localhost") == first
    with Server(tmp_path, "--domain", "lake.test") as server:
        second = handshake(server, "lake.test")
    kept = json.loads((server.data / "tls.json").read_text())
    (server.data / "tls.json").write_text(json.dumps(kept | {"expires_at": 0}))
    with server:
        assert handshake(server, "lake.test") not in (first, second)


def test_only_a_port_that_was_asked_for_must_be_free(server, tmp_path):
    command = [BINARY, "serve", "--data", tmp_path / "data", "--port", "0"]
    taken = ["--pg-port", str(server.pg_port)]
    refused = subprocess.run([*command, *taken], capture_output=True, text=True, check=False)
    assert refused.returncode != 0 and "--pg-port picks another" in refused.stderr

    with socket.socket() as other:
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # If another program has the port already, that serves as well.
        with contextlib.suppress(OSError):
            other.bind(("127.0.0.1", 5439))
            other.listen()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert "5439" in process.stderr.readline()
                assert "serves" in process.stderr.readline()
                announced = json.loads((tmp_path / "data" / "server.json").read_text())
                assert announced["pg_port"] not in (0, 5439)
            finally:
                process.terminate()


# Simple queries


def test_the_statements_of_one_query_are_one_transaction(wire, table):
    insert = f"INSERT INTO {table} VALUES (1)"
    replies = wire.query(f"{insert}; SELECT n FROM {table};")
    assert (replies.kinds, replies.bodies("C")[0]) == ("CTDCZ", b"INSERT 0 1\0")
    assert wire.query(f"{insert}; SELECT * FROM absent; {insert}").kinds == "CEZ"
    assert wire.query(f"{insert}; SELEKT").kinds == "EZ"
    assert count(wire, table) == 1
    assert wire.query(" ; -- nothing").kinds == "IZ"


def test_ready_says_how_the_transaction_stands(wire):
    steps = [("BEGIN", b"T"), ("SELECT 1 / 0", b"E"), ("SELECT 1", b"E"), ("ROLLBACK", b"I")]
    assert [(sql, wire.query(sql)[-1][1]) for sql, _ in steps] == steps


def test_errors_have_a_position_and_notices_come_first(wire):
    sql = "SELECT 'é'; SELECT nope FROM pg_user"
    error = wire.query(sql).fields()
    assert (error["C"], int(error["P"])) == ("42703", sql.index("nope") + 1)
    replies = wire.query("DROP TABLE IF EXISTS absent")
    assert replies.kinds == "NCZ" and "absent" in replies.fields("N")["M"]


def test_text_that_is_not_utf8_is_refused_not_mended(wire):
    assert wire.ask((b"Q", b"SELECT '\xff'\0")).code == "22021"
    assert wire.ask((b"P", b"\0SELECT '\xff'\0\0\0"), SYNC).code == "22021"
    for value in [b"\xff", b"a\0b"]:
        assert wire.ask(parse("SELECT $1"), bind([value]), execute(), SYNC).code == "22021"
    assert wire.query("SELECT 1").rows == [[b"1"]]


# Extended queries


def test_parse_has_no_effect_and_infers_parameters(wire, table):
    replies = wire.ask(parse(f"INSERT INTO {table} VALUES ($1)", "add"), describe("S", "add"), SYNC)
    assert (replies.kinds, replies.bodies("t")) == ("1tnZ", [counted("I", [INT4])])
    assert count(wire, table) == 0
    text, binary = bind([b"7"], "add"), bind([struct.pack("!i", -8)], "add", given=[1])
    assert wire.ask(text, execute(), binary, execute(), SYNC).kinds == "2C2CZ"
    assert wire.query(f"SELECT n FROM {table} ORDER BY n").rows == [[b"-8"], [b"7"]]


def test_after_an_error_all_is_dropped_until_sync(wire, table):
    add = parse(f"INSERT INTO {table} VALUES ($1)")
    steps = [step for value in [b"1", b"x", b"3"] for step in (bind([value]), execute())]
    assert wire.ask(add, *steps, SYNC).kinds == "12C2EZ"
    assert count(wire, table) == 0


def test_a_statement_that_fails_to_parse_leaves_its_name_free(wire):
    assert wire.ask(parse("SELECT * FROM absent", "s"), SYNC).code == "42P01"
    assert wire.ask(parse("SELECT 1", "s"), SYNC).kinds == "1Z"
    assert wire.ask(parse("SELECT 2", "s"), SYNC).code == "42P05"
    assert wire.ask((b"C", b"Ss\0"), bind([], "s"), SYNC).code == "26000"


@pytest.mark.parametrize(
    ("messages", "code"),
    [
        ([parse("SELECT 1; SELECT 2")], "42601"),
        ([parse("SELECT $1", types=[999_999])], "42704"),
        ([parse("SELECT $1", "s"), bind([], "s")], "08P01"),
        ([parse("SELECT $1", types=[INT4]), bind([b"\0"], given=[1])], "22P03"),
        ([parse("SELECT $1", types=[TIMESTAMP]), bind([b"\x7f" * 8], given=[2])], "22023"),
        ([parse("SELECT $1", types=[DATE]), bind([b"\x7f" * 4], given=[1])], "22008"),
        ([parse("SELECT 1"), bind(wanted=[0, 0]), execute()], "08P01"),
        ([execute("absent")], "34000"),
    ],
)
def test_a_bad_request_fails_alone(wire, messages, code):
    assert wire.ask(*messages, SYNC).code == code
    assert wire.query("SELECT 1").rows == [[b"1"]]


def test_portals_pause_at_their_limit_and_end_with_their_transaction(wire):
    wire.query("BEGIN")
    opened = wire.ask(
        parse(f"{numbers(1)} ORDER BY 1", "ten"), bind([], "ten", "a"), bind([], "ten", "b"), SYNC
    )
    assert opened.kinds == "122Z"
    first = wire.ask(describe("P", "a"), execute("a", 4), execute("b", 1), SYNC)
    assert (first.kinds, first.rows) == ("TDDDDsDsZ", [[b"0"], [b"1"], [b"2"], [b"3"], [b"0"]])
    assert wire.query("SELECT 'between'").rows == [[b"between"]]
    rest = wire.ask(execute("a", 100), execute("a"), SYNC)
    assert (rest.kinds, rest.rows[0]) == ("DDDDDDCCZ", [b"4"])
    wire.query("COMMIT")
    assert wire.ask(execute("b"), SYNC).code == "34000"


def test_flush_sends_what_is_waiting(wire):
    wire.send(parse("SELECT 1"), describe("S"), (b"H", b""))
    assert wire.read(until="T").kinds == "1tT"


def test_a_statement_whose_result_changed_is_not_misread(wire, table):
    wire.ask(parse(f"SELECT * FROM {table}", "all"), describe("S", "all"), SYNC)
    wire.query(f"ALTER TABLE {table} ADD COLUMN more DATE")
    assert wire.ask(bind([], "all"), execute(), SYNC).code == "0A000"


def binary_numeric(number):
    sign, digits, exponent = number.as_tuple()
    whole, places = int("".join(map(str, digits))) * 10 ** (exponent % 4), -(exponent // 4)
    groups = []
    while whole:
        whole, group = divmod(whole, 10_000)
        groups.insert(0, group)
    weight = len(groups) - 1 - places if groups else 0
    while groups and groups[-1] == 0:
        groups.pop()
    return struct.pack(f"!hhHh{len(groups)}h", len(groups), weight, sign << 14, -exponent, *groups)


def test_binary_values_mean_what_their_text_does(wire):
    since = dt.datetime(2000, 1, 1)
    micros = (dt.datetime(1969, 7, 20, 20, 17, 40, 5) - since) // since.resolution
    cases = [
        (16, b"\1", "t"),
        (21, struct.pack("!h", -2), "-2"),
        (INT8, struct.pack("!q", 2**62), str(2**62)),
        (700, struct.pack("!f", 1.5), "1.5"),
        (701, struct.pack("!d", -0.25), "-0.25"),
        (VARCHAR, "九龍".encode(), "九龍"),
        (DATE, struct.pack("!i", -1), "1999-12-31"),
        (TIMESTAMP, struct.pack("!q", micros), "1969-07-20 20:17:40.000005"),
        (1184, struct.pack("!q", 0), "2000-01-01 00:00:00+00"),
        (1083, struct.pack("!q", 61_000_000), "00:01:01"),
        (1266, struct.pack("!qi", 61_000_000, 0), "00:01:01+00"),
        (1186, struct.pack("!qi", 172_801_000_000, 14), "1 year 2 mons 2 days 00:00:01"),
        (6551, b"\0\xff", "00ff"),
    ]
    chance = random.Random(5)
    for _ in range(40):
        digits, scale = chance.randrange(1, 39), chance.randrange(38)
        unscaled = chance.randrange(10**digits) // 10 ** (cut := chance.randrange(digits)) * 10**cut
        number = Decimal(f"{chance.choice('+-') if unscaled else ''}{unscaled}e-{scale}")
        cases.append((NUMERIC, binary_numeric(number), f"{number:f}"))

    types, binary, texts = zip(*cases, strict=True)
    select = parse("SELECT " + ", ".join(f"${n + 1}" for n in range(len(cases))), types=types)
    as_text = wire.ask(select, bind(binary, given=[1]), execute(), SYNC)
    assert as_text.rows == [[text.encode() for text in texts]]
    assert wire.ask(bind(binary, given=[1], wanted=[1]), execute(), SYNC).rows == [list(binary)]
    nulls = [None] * len(cases)
    assert wire.ask(bind(nulls, given=[1], wanted=[1]), execute(), SYNC).rows == [nulls]


# Limits, cancelling and leaving


def test_an_oversized_or_unknown_message_ends_the_connection(server):
    for frame, code in [
        (b"Q\x10\0\0\0", "54000"),
        (b"?\0\0\0\4", "08P01"),
        (b"B\0\0\0\4", "08P01"),
    ]:
        with Wire(server).login() as wire:
            wire.socket.sendall(frame)
            replies = wire.read()
            assert (replies.kinds, replies.code) == ("E", code)
    with Wire(server) as stranger:
        stranger.socket.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert stranger.read().code == "08P01"


def test_damaged_messages_get_errors(server):
    chance = random.Random(11)
    whole = [parse("SELECT $1", types=[NUMERIC]), bind([binary_numeric(Decimal("1.5"))], given=[1])]
    whole += [describe("P"), execute()]
    for _ in range(60):
        messages = [(kind, bytearray(body)) for kind, body in whole]
        body = chance.choice(messages)[1]
        body[chance.randrange(len(body))] = chance.choice([0, 1, 0x7F, 0xFF])
        with Wire(server).login() as wire:
            replies = wire.ask(*messages, SYNC)
            assert replies.kinds[-1] in "ZE"
            assert "E" not in replies.kinds or replies.code != "XX000"


def waiting_for(wire, table):
    return count(
        wire, f"svv_transactions WHERE NOT granted AND relation = '{table}'::regclass::int"
    )


def test_cancel_needs_the_key_and_stops_a_lock_wait(server, wire, table):
    wire.query(f"BEGIN; LOCK {table}")
    with Wire(server).login() as waiter, Wire(server).login() as watcher:
        waiter.send((b"Q", strings(f"INSERT INTO {table} VALUES (1)")))
        wait_until(lambda: waiting_for(watcher, table))
        key = waiter.welcome.bodies("K")[0]
        waiter.cancel(key[:-1] + bytes([key[-1] ^ 1]))
        assert waiting_for(watcher, table) == 1
        waiter.cancel()
        assert waiter.read().code == "57014"
        assert waiter.query("SELECT 1").rows == [[b"1"]]


def test_cancel_stops_a_result_midway(wire):
    wire.send((b"Q", strings(numbers(9))))
    wire.read(until="D")
    wire.cancel()
    assert wire.read().code == "57014"


@pytest.mark.parametrize("doing", ["nothing", "waiting", "computing", "reading"])
def test_a_client_that_leaves_takes_its_changes_and_locks_along(server, wire, table, doing):
    held = unique("held")
    wire.query(f"CREATE TABLE {held} (n INT)")
    with Wire(server).login() as holder, Wire(server).login() as leaver:
        holder.query(f"BEGIN; LOCK {held}")
        leaver.query(f"BEGIN; LOCK {table}; INSERT INTO {table} VALUES (1)")
        work = {
            "waiting": f"SELECT * FROM {held}",
            "computing": f"SELECT SUM(n % 7) FROM ({numbers(9)}) a, ({numbers(3)}) b(m)",
            "reading": numbers(9),
        }
        if doing in work:
            leaver.send((b"Q", strings(work[doing])))
            pid = int.from_bytes(leaver.welcome.bodies("K")[0][:4])
            wait_until(lambda: count(wire, f"stv_recents WHERE pid = {pid}"))
        leaver.close()
        assert count(wire, table) == 0


def test_a_terminated_session_is_told_so(server, wire, table):
    with Wire(server).login() as other:
        other.query(f"BEGIN; INSERT INTO {table} VALUES (1)")
        pid = other.query("SELECT pg_backend_pid()").rows[0][0].decode()
        assert wire.query(f"SELECT pg_terminate_backend({pid})").rows == [[b"1"]]
        assert other.read().code == "57P01"
    assert wire.query(f"BEGIN; LOCK {table}; SELECT * FROM {table}; END").rows == []


def test_a_stop_ends_open_sessions_and_keeps_only_commits(tmp_path):
    with Server(tmp_path) as server:
        with Wire(server).login() as wire, Wire(server) as _silent:
            wire.query("CREATE TABLE t (n INT); INSERT INTO t VALUES (1)")
            wire.query("BEGIN; INSERT INTO t VALUES (2)")
            assert server.stop() == 0
            assert wire.read().code == "57P01"
        server.start()
        with Wire(server).login() as wire:
            assert wire.query("SELECT n FROM t").rows == [[b"1"]]


def test_sessions_beyond_the_limit_are_refused(tmp_path):
    with (
        Server(tmp_path, launcher=["prlimit", "--nofile=128"]) as server,
        contextlib.ExitStack() as stack,
    ):
        wires = [stack.enter_context(Wire(server).login()) for _ in range(17)]
        assert [wire.welcome.kinds[-1] for wire in wires] == ["Z"] * 16 + ["E"]
        assert wires[-1].welcome.code == "53300"
