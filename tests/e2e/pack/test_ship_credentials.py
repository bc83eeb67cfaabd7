"""Credentials stay at home unless the user names them."""

import json

import pytest
from packing import run, site
from shipping import commit, lines, shipped_files, stored_bytes, write_all

SECRET = "hunter2-" + "8f3a" * 8


@pytest.fixture
def key():
    return run("openssl", "genpkey", "-algorithm", "ed25519")


def test_credentials_reach_neither_the_task_nor_the_store(howdah, key, tmp_path):
    by_name = ".ssh/id_ed25519 .aws/credentials .netrc conf/etl.keytab .env"
    write_all(howdah, by_name, f"TOKEN={SECRET}")
    write_all(howdah, "deploy conf/tls.pem", key)
    howdah.write("gcp-4711.json", json.dumps({"type": "service_account", "private_key": key}))
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text(SECRET)
    (howdah.cwd / "cloud").symlink_to(tmp_path / ".aws/config")
    harmless = "credentials.py secrets/__init__.py tokenizer.json .env.example ca.pem labels.key"
    write_all(howdah, harmless, "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----")
    commit(howdah.cwd)
    assert shipped_files(howdah) == set(harmless.split())
    stored = stored_bytes(howdah.store)
    assert b"BEGIN PRIVATE KEY" in stored
    assert SECRET.encode() not in stored
    assert key.split("\n")[1].encode() not in stored
    said = howdah("run", "--code", ".", "true").stderr
    names = ".aws, .env, .netrc, .ssh, cloud, conf/etl.keytab, conf/tls.pem, deploy and 1 more"
    assert f"are left out: {names}; `--env-file .env` passes its values" in said


def test_an_env_file_passes_its_values_and_stays_at_home(howdah):
    howdah.write(".gitignore", ".env")
    write_all(howdah, ".env conf/vars.txt", f"HF_TOKEN={SECRET}")
    said = howdah("run", "--code", ".", "--env-file", "conf/vars.txt", "true").stderr
    assert "left out: .env, conf/vars.txt; `--env-file .env` passes" in said
    flags = ["--code", ".", "--file", "conf#c", "--env-file", ".env", "--env-file", "conf/vars.txt"]
    done = howdah("run", *flags, "sh", "-c", 'echo "${#HF_TOKEN}"')
    assert done.stdout == f"[worker-0] {len(SECRET)}\n"
    assert "passes its values" not in done.stderr
    assert SECRET.encode() not in stored_bytes(howdah.store)


def test_a_file_that_a_variable_names_as_a_credential_is_one(howdah):
    write_all(howdah, "ticket aws.ini east west t.py")
    flags = ["--env", "AWS_SHARED_CREDENTIALS_FILE=aws.ini"]
    env = {"KRB5CCNAME": f"FILE:{howdah.cwd}/ticket", "KUBECONFIG": "east:west"}
    assert shipped_files(howdah, ".", *flags, env=env) == {"t.py"}


def test_a_job_file_is_left_out_only_if_it_holds_a_secret(howdah):
    howdah.write("job.conf", f"env: {{hf_token: {SECRET}}}")
    howdah.write("jobs/a.yaml", f"roles: {{worker: {{command: t.py, env: [API_KEY={SECRET}]}}}}")
    howdah.write("jobs/b.json", json.dumps({"env": {"DB": f"postgres://me:{SECRET}@db/x"}}))
    howdah.write("jobs/c.yml", f"command: [t.py, --api-key, {SECRET}]")
    howdah.write("jobs/d.yml", f"command: t.py --token={SECRET}")
    howdah.write("jobs/e.yml", f"spark-conf: [spark.hadoop.fs.s3a.secret.key={SECRET}]")
    harmless = {
        "plain.yaml": "command: t.py --max-tokens 5\nenv: {HF_TOKEN: null, EPOCHS: 3}",
        "passed.yaml": "command: t.py\nenv: [HF_TOKEN]\nkeytab: /etc/me.keytab",
        "hydra.yaml": "name: pong\nenv: {obs_key: pixels}",
        "model.yaml": "env: gym\nPAD_TOKEN: <pad>",
    }
    for name, text in harmless.items():
        howdah.write(name, text)
    assert shipped_files(howdah, ".", "-f", "job.conf") == set(harmless)
    assert SECRET.encode() not in stored_bytes(howdah.store)


def test_a_credential_ships_if_it_is_named(howdah, key):
    write_all(howdah, "p/a.json p/b.json p/c.keytab p/.aws/config p/.aws/credentials p/.ssh/x", key)
    howdah.write("p/.howdahignore", ".howdahignore\n!*.json\n!b.json\n!*.keytab\n!/.aws/config")
    named = {"b.json", "c.keytab", ".aws/config"}
    assert shipped_files(howdah, "p") == named
    howdah.write("empty/x", "")
    files = ["--file", "p", "--file", "p/.ssh", "--file", "p/a.json"]
    assert shipped_files(howdah, "empty", *files) == {
        "x",
        ".ssh/x",
        "a.json",
        "p/.howdahignore",
    } | {f"p/{name}" for name in named}


def test_an_editable_install_outside_the_project_leaves_its_credentials_too(howdah, venv):
    write_all(howdah, "lib/.env lib/vars.txt", f"TOKEN={SECRET}")
    howdah.write("lib/.gitignore", "secrets.py")
    howdah.write("lib/mine/secrets.py", f"TOKEN = '{SECRET}'")
    howdah.write("lib/mine/__init__.py", "print('imported')")
    (site(venv) / "lib.pth").write_text(f"{howdah.cwd}/lib")
    flags = ["--pyenv", venv, "--env-file", "lib/vars.txt"]
    assert lines(howdah, "run", *flags, "python", "-c", "import mine") == ["imported"]
    assert SECRET.encode() not in stored_bytes(howdah.store)
