"""What configuring says when a library is missing. No test here builds, and none uses a network."""
import shutil

import pytest

PACKAGE = "nlohmann_json-3.12.0-h54a6638_2.conda"


@pytest.fixture(scope="module")
def configure(weft, tmp_path_factory):
    folder = tmp_path_factory.mktemp("configured")

    def run(without="", fetch_from="OFF", lacks_json=False):
        # An empty root for packages hides the system's, but not from the search in a fetched one.
        done = weft.run(shutil.which("cmake"), "-S", weft.root, "-B", folder, "-G", "Ninja", "-Unlohmann_json_DIR",
                        "-DWEFT_LIST_SOURCES=OFF", f"-DWEFT_WITHOUT={without}", f"-DWEFT_FETCH_FROM={fetch_from}",
                        f"-DCMAKE_FIND_ROOT_PATH={folder}/empty",
                        f"-DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE={'ONLY' if lacks_json else 'NEVER'}", timeout=120)
        return done.returncode, " ".join(done.stderr.split())

    return run


def test_what_is_left_out_is_said(configure):
    status, said = configure(without="pmix,boost")
    assert status == 0 and said.count("Weft: left out") == 2 and "without boost: weft sim" in said


def test_an_unknown_part_is_refused(configure):
    status, said = configure(without="pmi")
    assert status != 0 and "WEFT_WITHOUT has 'pmi', but takes only libfabric, pmix" in said


def test_a_missing_library_is_named_with_its_package(configure, tmp_path):
    for origin, reason in [("OFF", "WEFT_FETCH_FROM is off"), (tmp_path, "there is no"),
                           (tmp_path.as_uri(), "cannot be fetched")]:
        status, said = configure(fetch_from=origin, lacks_json=True)
        assert status != 0 and "Weft needs nlohmann-json" in said and reason in said and PACKAGE in said


def test_a_damaged_package_is_refused(configure, tmp_path):
    (tmp_path / PACKAGE).write_text("cut short")
    status, said = configure(fetch_from=tmp_path, lacks_json=True)
    assert status != 0 and "has the checksum" in said
