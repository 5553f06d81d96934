"""The scrubber, on secrets as people paste them."""

import json
import random
import string
from pathlib import Path

import pytest

from superqode_opt.core.rollout import Rollout
from superqode_opt.core.secrets import Scrubber, hide_credentials, hide_keys, scrub
from superqode_opt.core.transcript import ToolCall, Transcript

CREDENTIALS = [
    ("use {}", "ghp_" + "abcdefghij" * 3),
    ("use {}", "AKIA" + "ABCDEFGH" * 2),
    ("it is {}", "dummy-openai-key"),  # It is in the environment.
    ("-----BEGIN RSA PRIVATE KEY-----\n{}", "line\nline"),
    ("curl -H 'Authorization: Bearer {}'", "abcdefghijklmn"),
    ("curl -H 'Cookie: {}'", "sid=marmalade"),
    ("curl -u me:{} x", "hunter"),
    ("curl x -u me:{}", "123456"),
    ('{{\\"password\\": \\"{}\\"}}', "correct horse"),
    ("export DB_PASSWORD={}", "hunter"),
    ("MAIL_PASS='{}'", "two words"),
    ("POSTGRES_PASSWORD: {}", "walrus"),
    ("PGPASSWORD={} psql", "walrus"),
    ("SMTP_PWD = {}", "wal;rus"),
    ("api_key: {}", "abc123def"),
    ("'secret' => '{}',", "walrus"),
    ("mysql -u root -p{} shop", "walrus"),
    ("mysqldump -h db -p'{}' shop", "two words"),
    ("sshpass -p {} ssh host", "walrus"),
    ("docker login -u me -p {}", "walrus"),
    ("redis-cli -h cache -a {}", "walrus"),
    ("sqlcmd -S db -U sa -P {}", "walrus"),
    ("deploy --db-password {}", "walrus"),
    ("postgres://me:{}@db/x", "hunter"),
    ("mongodb+srv://me:{}@cluster.test/x", "p@ss/word"),
    ("redis://:{}@cache:6379", "walrus"),
    ("me:{}@tcp(db:3306)/shop", "walrus"),
    ("jdbc:oracle:thin:scott/{}@db:1521:orcl", "walrus"),
    ("jdbc:mysql://db/shop?user=me&password={}", "walrus"),
    ("Server=db;Uid=me;Pwd={};", "walrus"),
    ("AccountName=shop;AccountKey={};", "c2hvcA123=="),
    ("https://files.test/a?sv=1&sig={}", "abcdefgh%2Bijkl"),
    ("CREATE USER me IDENTIFIED BY '{}';", "walrus"),
    ("<password>{}</password>", "walrus"),
    ("machine git.test login me password {}", "walrus"),
]
PRIVATE_DETAILS = [
    ("the password is {}.", "hunter22"),
    ("the password for staging is {}", "hunter22"),
    ("password: {}", "walrus"),
    ("it is {}", "0123456789abcdef" * 2),
    ("write to {}.", "jo.doe+shop@mail.example.org"),
    ("card {}, exp 01/30", "4111 1111 1111 1111"),
    ("card {}", "3782-822463-10005"),
    ("pay to {}", "DE89 3704 0044 0532 0130 00"),
]
WORK = """Write to jo@example.org about card 4111 1111 1111 1111, commit 0123456789abcdef0123456789abcdef01234567.
def login(user, password: str, token=None):
    API_KEY = os.environ["API_KEY"]
    token = tokens[0]
    return post("http://localhost:8000/users/@me", password=password, max_tokens=100000)
DB_PASSWORD=${DB_PASSWORD} docker run -u 1000:1000 -p 80:80 risk-assessment-of-the-new-plan
"""


@pytest.mark.parametrize(("text", "secret"), CREDENTIALS + PRIVATE_DETAILS)
def test_a_secret_is_hidden_wherever_it_recurs(text, secret):
    texts = [text.format(secret), f"I used {secret} there." if "\n" not in secret else ""]
    assert not any(secret in text for text in map(Scrubber(texts), texts))


@pytest.mark.parametrize(("text", "secret"), CREDENTIALS)
def test_stored_work_loses_its_credentials(text, secret):
    assert hide_credentials(text.format(secret)) == text.format("[secret]") or "BEGIN" in text
    assert secret not in hide_credentials(text.format(secret))


def test_stored_work_keeps_all_else_and_what_the_task_itself_says():
    assert hide_credentials(WORK) == WORK
    assert hide_credentials("image: postgres\nPOSTGRES_PASSWORD: postgres").startswith("image: postgres\n")
    reply = "DB_PASSWORD=hunter22 and dummy-openai-key"
    scrubber = Scrubber([reply], only_credentials=True, keep=f"Repeat {reply}")
    assert scrubber(reply) == "DB_PASSWORD=hunter22 and [secret]"


def test_a_reply_that_is_yet_to_be_graded_loses_only_the_users_own_keys(monkeypatch):
    monkeypatch.setenv("MAIL_PASS", 'a"quoted"one1')
    monkeypatch.setenv("DATABASE_URL", "postgres://me:walrus-1234@db/x")
    monkeypatch.setenv("LOCAL_API_KEY", "not-needed")
    reply = json.dumps(['a"quoted"one1', "walrus-1234", "not-needed", "PASSWORD=hunter22"])
    assert json.loads(hide_keys(reply)) == ["[secret]", "[secret]", "not-needed", "PASSWORD=hunter22"]


def test_random_keys_are_hidden_and_ordinary_text_is_kept():
    generator = random.Random(1)
    keys = ["".join(generator.choices(string.ascii_letters + string.digits + "+/", k=40)) for _ in range(500)]
    assert sum(key in scrub(key) for key in keys) <= 5
    text = "The key is missing in src/Components/UserProfileCard2/index.tsx: sort(key=len), token = lexer.next()"
    assert scrub(f"{text} {Path.home()}/a") == f"{text} ~/a"


def test_harmless_work_is_kept_without_building_a_scrubber(monkeypatch):
    monkeypatch.setattr("superqode_opt.core.rollout.Scrubber", None)
    rollout = Rollout(Transcript("[VT-170] pass the key to parse_line", tool_calls=(ToolCall("bash", "{}", "ok"),)))
    assert rollout.without_secrets(keep="") is rollout


@pytest.mark.parametrize(("text", "secret"), CREDENTIALS)
def test_the_quick_look_misses_no_credential(text, secret):
    call = ToolCall("bash", result=text.format(secret), said="Let me look.")
    clean = Rollout(Transcript("Done.", tool_calls=(call,))).without_secrets(keep="")
    assert clean.scrubbed and secret not in clean.transcript.tool_calls[0].result
