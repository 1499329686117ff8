"""The jar without Spark."""

import subprocess

from spark_support import JAR, needs_the_jar
from support import snippets_of

pytestmark = needs_the_jar


def test_the_manual_s_java_runs_with_only_the_jar_and_leaves_no_files(store, tmp_path):
    (source,) = snippets_of("java.md", "java")
    program = tmp_path / "Hello.java"
    program.write_text(source)
    command = ["java", f"-Djava.io.tmpdir={tmp_path}", "-cp", JAR, program]
    assert subprocess.check_output(command, text=True).split() == ["h", "1", "4096"]
    assert list(tmp_path.iterdir()) == [program]
    with store.get_bytes("greeting") as greeting:
        assert bytes(greeting) == b"hello"
