"""The jar without Spark."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from spark_support import JAR, needs_the_jar
from support import passes_its_own_tests, snippets_of

pytestmark = needs_the_jar
NATIVE_ACCESS = "--enable-native-access=ALL-UNNAMED"


def test_the_manual_s_java_runs_with_only_the_jar_and_leaves_no_files(store, tmp_path):
    source, _ = snippets_of("java.md", "java")
    program = tmp_path / "Hello.java"
    program.write_text(source)
    command = ["java", NATIVE_ACCESS, f"-Djava.io.tmpdir={tmp_path}", "-cp", JAR, program]
    assert subprocess.check_output(command, text=True).split() == ["h", "1", "42", "4096"]
    assert list(tmp_path.iterdir()) == [program]
    with store.get_bytes("greeting") as greeting:
        assert bytes(greeting) == b"hello"


def test_the_last_release_s_java_runs(last_release):
    passes_its_own_tests(last_release, "test_spark_jar.py")


def test_the_manual_s_byte_order_reads_numpy_s_numbers(store, tmp_path):
    _, lines = snippets_of("java.md", "java")
    program = tmp_path / "Order.java"
    program.write_text(f"""
        import java.nio.*;
        class Order {{
          public static void main(String[] arguments) {{
            spillway.View view = spillway.Client.attach().get("numbers").orElseThrow();
            {lines}
            System.out.println(first + " " + view.buffer().order());
          }}
        }}""")
    store.put_bytes("numbers", np.array([1.5]))
    assert subprocess.check_output(["java", "-cp", JAR, program], text=True) == "1.5 BIG_ENDIAN\n"


@pytest.fixture
def strict_jdk():
    """The programs of a JDK that can refuse native access."""
    for release in Path("/usr/lib/jvm").glob("*/release"):
        version = re.search(r'JAVA_VERSION="(\d+)', release.read_text())
        if version and int(version[1]) >= 24 and (release.parent / "bin/javac").exists():
            return release.parent / "bin"
    pytest.skip("needs a JDK of version 24 or later in /usr/lib/jvm")


def test_each_way_to_enable_native_access_works(store, tmp_path, strict_jdk):
    def run(program, *arguments):
        return subprocess.run([strict_jdk / program, *arguments], cwd=tmp_path, capture_output=True)

    def runs(*arguments):
        store.remove_many(["greeting"])
        return run("java", "--illegal-native-access=deny", *arguments).returncode == 0

    (tmp_path / "Hello.java").write_text(snippets_of("java.md", "java")[0])
    run("javac", "-cp", JAR, "Hello.java").check_returncode()
    shutil.copy(JAR, tmp_path / "renamed.jar")
    shutil.copy(JAR, tmp_path / "app.jar")
    run("jar", "--update", "--file=app.jar", "--main-class=Hello", "Hello.class").check_returncode()

    assert not runs("-cp", f"{JAR}:.", "Hello")
    assert runs(NATIVE_ACCESS, "-cp", f"{JAR}:.", "Hello")
    module = ["-p", "renamed.jar", "--add-modules=spillway.spark"]
    assert runs("--enable-native-access=spillway.spark", *module, "-cp", ".", "Hello")
    assert runs("-jar", "app.jar")
