import os

if library := os.environ.get("LITE_TEST_BOCHS"):  # here, so that the tests' child processes use it too
    from support import bochs

    bochs.install(library)
