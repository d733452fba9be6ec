"""Databases, and a PostgreSQL and an S3 server that are started here, on 127.0.0.1."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from builders import table, town_options
from saved import EXPECTED, ROWS, counts, read, text

from crowdveil import InputError

VALUES = [(r["person"], r["time"].isoformat(), r["lat"], r["lon"]) for r in ROWS]
CREATE = 'CREATE TABLE "My fixes" (person text, time timestamptz, lat float8, lon float8)'
INSERT = 'INSERT INTO "My fixes" VALUES ' + ", ".join(map(str, VALUES))


@pytest.mark.parametrize("library", [sqlite3, duckdb])
def test_a_database_in_a_file(library, tmp_path):
    def change(*statements):
        with closing(library.connect(file)) as database:
            for sql in statements:
                database.execute(sql)
            database.commit()

    file = tmp_path / "a #1.data"
    change(CREATE, INSERT)
    assert counts(file) == EXPECTED
    point = shapely.Point(5, 45).wkb_hex
    blob = f"x'{point}'" if library is sqlite3 else f"unhex('{point}')"
    change(f"CREATE TABLE other AS SELECT 7 AS uid, 1 AS t, {blob} AS geom")
    with pytest.raises(InputError, match=r"several tables.*My fixes"):
        counts(file)
    assert counts(file, table="my FIXES") == EXPECTED
    assert read(file, table="other") == [("7", 10**6, 45, 5)]
    assert counts(file, sql='SELECT *, 1 AS n FROM "My fixes";', where="n = 1") == EXPECTED
    for sql in ("SELECT nothing", "DELETE FROM other"):
        with pytest.raises(InputError, match="cannot read"):
            counts(file, sql=sql)
    with pytest.raises(InputError, match="--table and --sql pick"):
        counts(table(ROWS), sql="SELECT 1")


@pytest.fixture(scope="module")
def postgres():
    psycopg = pytest.importorskip("psycopg")
    found = [
        *filter(None, [shutil.which("initdb")]),
        *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
    ]
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # It does not run as root.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def call(program, *arguments):
            command = [Path(found[0]).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        shutil.chown(folder, user or os.geteuid())
        Path(folder, "password").write_text("s3cr@t")
        call(
            "initdb",
            "-U",
            "ann",
            "-A",
            "password",
            "--pwfile=password",
            "--no-sync",
            "--no-locale",
            "-E",
            "UTF8",
        )
        settings = f"-h 127.0.0.1 -p {port} -k '' -F -c DateStyle=German -c TimeZone=Asia/Tokyo"
        call("pg_ctl", "-l", "log", "-o", settings, "start")
        try:
            url = f"postgresql://ann:s3cr%40t@127.0.0.1:{port}/postgres"
            with psycopg.connect(url) as database:
                database.execute(f"{CREATE}; {INSERT}")
            yield url
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


@pytest.mark.slow
def test_postgresql_and_its_password(postgres, run, tmp_path):
    assert counts(postgres) == EXPECTED
    many = "SELECT n AS uid, n AS t, 1 AS lat, 1 AS lon FROM generate_series(1, 60000) n"
    assert len(read(postgres, sql=many + " WHERE 'a' LIKE '%'")) == 60_000
    (tmp_path / "job.toml").write_text(f'traces = "{postgres}"\ntable = "public.My fixes"')
    run("budget", "init", ledger := tmp_path / "ledger", "--epsilon", 100)
    options = [*town_options(), "--epsilon", 99, "--allow-empty", "--ledger", ledger]
    ran = [run("release", "--config", tmp_path / "job.toml", *options, "-o", tmp_path / "out")]
    wrong = {"%40t": "wrong", "%40": "@", "%4": "%zz/", "postgresql": "mysql", "/postgres": "/no"}
    ran += [run("inspect", postgres.replace(*change)) for change in wrong.items()]
    ran += [run("inspect", postgres.replace(":s3cr%40t", "") + "?password=s3cr&what=1")]
    assert [each.status for each in ran] == [0, *[2] * 6]
    assert "authentication failed" in ran[1].err
    assert not any("s3cr" in each.out + each.err for each in ran)
    for file in [ledger, *(tmp_path / "out").iterdir()]:
        assert not any(word in file.read_bytes() for word in (b"s3cr", b"My fixes"))


@pytest.mark.parametrize(
    "address",
    [
        Path("postgresql://ann:s3cr@db/fleet"),  # which drops a slash
        "host=db user=ann password=s3cr",
        "host=db password = 'a s3cr' user=ann",
        "jdbc:postgresql://ann@db:s3cr@db/fleet",
        "Server=db;Uid=ann;Pwd=s3cr;",
    ],
)
def test_an_address_that_is_taken_for_a_path_shows_no_password(address):
    with pytest.raises(InputError, match="no file or folder") as refusal:
        counts(address)
    assert "s3cr" not in str(refusal.value)


class Bucket(BaseHTTPRequestHandler):
    """As much of S3's protocol as reading takes."""

    def do_GET(self):
        url, objects = urlsplit(self.path), self.server.objects
        self.server.metadata_off.add(os.environ.get("AWS_EC2_METADATA_DISABLED"))
        body = objects.get(unquote(url.path).removeprefix("/bucket/"))
        if "list-type" in url.query:
            prefix = parse_qs(url.query).get("prefix", [""])[0]
            entry = "<Contents><Key>{}</Key><Size>{}</Size></Contents>".format
            keys = [entry(key, len(own)) for key, own in objects.items() if key.startswith(prefix)]
            listing = f"<KeyCount>{len(keys)}</KeyCount>{''.join(keys)}"
            body = f"<ListBucketResult>{listing}</ListBucketResult>".encode()
        allowed = "Credential=ann/" in self.headers.get("Authorization", "")
        self.send_response(403 if not allowed else 404 if body is None else 200)
        self.send_header("Content-Length", str(len(body := (allowed and body) or b"")))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def test_s3(monkeypatch):
    pq.write_table(table(ROWS[::2]), parquet := pa.BufferOutputStream())
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.metadata_off, address = set(), f"http://127.0.0.1:{server.server_port}"
        server.objects = {
            "may/a b.parquet": parquet.getvalue().to_pybytes(),
            "may/_late/b.csv": text(rows=ROWS[1::2]).encode(),
            "may/_SUCCESS": b"",
            "maybe.csv": text().encode(),
        }
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {
            "ENDPOINT_URL": address,
            "EC2_METADATA_SERVICE_ENDPOINT": address,
            "REGION": "here",
            "DEFAULT_REGION": "here",
            "ACCESS_KEY_ID": "ann",
            "SECRET_ACCESS_KEY": "s3cret",
        }.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            for url in ("s3://bucket/may", "s3a://bucket/maybe.csv", "s3://bucket/*.csv"):
                assert counts(url, count="events") == counts(table(ROWS), count="events")
            with pytest.raises(InputError, match="nothing at"):
                counts("s3://bucket/june")
            monkeypatch.setenv("AWS_ACCESS_KEY_ID", "bo")
            with pytest.raises(InputError, match="Check AWS_ACCESS_KEY_ID"):
                counts("s3://bucket/may")
        finally:
            server.shutdown()
    assert server.metadata_off == {"true"}
    assert "AWS_EC2_METADATA_DISABLED" not in os.environ
