"""The advice fits the name, the platform and the release in the log, and says how sure it is."""

import pytest

from tensorsmith.diagnose import explain_text, owners

PACKAGES = "/home/u/venv/lib/python3.12/site-packages"


def first(log):
    return explain_text(log)[0]


def traceback(frame, exception):
    return f'Traceback (most recent call last):\n  File "{frame}", line 1, in <module>\n{exception}\n'


@pytest.mark.parametrize(
    ("log", "cause", "advice"),
    [
        # Headers, libraries, symbols, programs and options are traced to their owners.
        ("a.c:1:10: fatal error: hdf5.h: No such file or directory", "header-missing", "libhdf5-dev"),
        ("a.cc:1:10: fatal error: 'xla/tsl/a.h' file not found", "header-missing", "get_include()"),
        (
            "a.cc:1:10: fatal error: tensorflow/core/a.pb.h: No such file or directory",
            "header-missing",
            "generated",
        ),
        (
            "a.c:1:10: fatal error: acme/a.h: No such file or directory",
            "header-missing",
            "apt-file search acme/a.h",
        ),
        (
            "a.c:1:10: fatal error: cupti.h: No such file or directory",
            "cuda-toolkit-not-found",
            "extras/CUPTI",
        ),
        ("a.o: undefined reference to `TfLiteModelDelete'", "linker-failure", "-ltensorflowlite_c"),
        ("ld.lld: error: undefined symbol: ruy::Context::Context()", "linker-failure", "libruy_"),
        (
            "a.o: undefined reference to `vtable for tflite::OpResolver'",
            "linker-failure",
            "-ltensorflowlite ",
        ),
        ("ld: cannot find -ltensorflow_cc", "linker-failure", "-l:libtensorflow_cc.so.2"),
        ("ImportError: /x/a.so: undefined symbol: __atomic_load_8", "undefined-symbol", "-latomic"),
        (
            f"ImportError: {PACKAGES}/tflite_runtime/a.so: undefined symbol: _ZN6tflite3ops1fEv",
            "undefined-symbol",
            "later release",
        ),
        (
            f"ImportError: {PACKAGES}/tensorflow_text/a.so: undefined symbol: _ZN3tsl1fB5cxx11Ev",
            "cxx11-abi-mismatch",
            "release of tensorflow_text",
        ),
        (
            "ImportError: librocblas.so.4: cannot open shared object file",
            "library-missing",
            "ROCm's lib folder",
        ),
        ("sh: 1: ninja: not found", "build-tool-missing", "apt install ninja-build"),
        ("/usr/bin/env: 'python3': No such file or directory", "build-tool-missing", "/usr/bin/python3"),
        (
            "clang-18: error: invalid linker name in argument '-fuse-ld=lld'",
            "build-tool-missing",
            "apt install lld-18",
        ),
        (
            "gcc: error: unrecognized command-line option '-mavx512fp16'",
            "compiler-flag-unsupported",
            "xnn_enable_avx512fp16=false",
        ),
        (
            "gcc: error: unrecognized command-line option '-Qunused-arguments'",
            "compiler-flag-unsupported",
            "TF_NEED_CLANG=0",
        ),
        ("Error: unknown architectural extension `i8mm'", "compiler-flag-unsupported", "newer binutils"),
        ("a.h:9:1: error: unknown type name 'uint64_t'", "missing-std-header", "#include <cstdint>"),
        (
            "a.h:9:1: error: no template named 'optional' in namespace 'std'",
            "missing-std-header",
            "-std=c++17",
        ),
        # Python modules and requirements.
        ("ModuleNotFoundError: No module named 'cv2'", "python-module-missing", "pip install opencv-python"),
        ("ModuleNotFoundError: No module named 'pkg_resources'", "python-module-missing", "setuptools<81"),
        (
            "tensorflow==2.18.0\nModuleNotFoundError: No module named 'tf_keras'",
            "python-module-missing",
            "tf-keras==2.18.*",
        ),
        (
            "ModuleNotFoundError: No module named 'keras.src.engine'",
            "python-package-mismatch",
            "TF_USE_LEGACY_KERAS=1",
        ),
        (
            "ERROR: No matching distribution found for tflite_runtime",
            "python-version-unsupported",
            "ai-edge-litert",
        ),
        (
            "Detected mismatched Protobuf Gencode/Runtime: gencode 6.31.1 runtime 5.29.5",
            "protobuf-mismatch",
            "protobuf>=6.31.1",
        ),
        # Each way in which a Lite operator can be absent has its own cure.
        ("Encountered unresolved custom op: edgetpu-custom-op.", "lite-op-missing", "load_delegate"),
        ("Encountered unresolved custom op: FlexErf.", "lite-op-missing", "full TensorFlow"),
        (
            "Didn't find op for builtin opcode 'FULLY_CONNECTED' version '12'",
            "lite-op-missing",
            "as new as the converter",
        ),
        ("ValueError: Failed to load delegate from libedgetpu.so.1", "edgetpu-unavailable", "plugdev"),
    ],
)
def test_the_advice_is_specific(log, cause, advice):
    finding = first(log)
    assert finding.cause == cause
    assert advice in finding.fix


@pytest.mark.parametrize(
    "log",
    [
        "ModuleNotFoundError: No module named 'tf_keras'",
        "AttributeError: _ARRAY_API not found",
        "TypeError: Descriptors cannot be created directly.",
        "Cannot dlopen some GPU libraries.",
    ],
)
def test_no_build_is_suggested_where_pip_is_enough(log):
    fix = first(log).fix
    assert "pip install" in fix and "tensorsmith build" not in fix


@pytest.mark.parametrize(
    ("log", "file", "owner"),
    [
        ("external/XNNPACK/src/a.c:3:1: error: stray '@' in program", "external/XNNPACK/src/a.c", "XNNPACK"),
        ("/b/eigen/Eigen/src/a.h(3): error: too few arguments", "/b/eigen/Eigen/src/a.h", "Eigen"),
        (
            "ERROR: /b/external/boringssl/BUILD:1:1: Compiling a.c failed: (Exit 1)\n"
            "/usr/include/stdio.h:3:1: error: stray '@' in program",
            "/usr/include/stdio.h",
            "BoringSSL",
        ),
        (
            "FAILED: _deps/cpuinfo-build/a.c.o\n/usr/include/a.h:3:1: error: stray '@'",
            "/usr/include/a.h",
            "cpuinfo",
        ),
    ],
)
def test_an_unknown_compile_error_names_its_file_and_dependency(log, file, owner):
    finding = first(log)
    assert (finding.cause, finding.certainty) == ("unknown", "unknown")
    assert f"{file}, in {owner}." in finding.message


def test_a_mismatch_names_the_package_that_expected_something_else():
    finding = first(
        traceback(f"{PACKAGES}/acme/a.py", "ImportError: cannot import name 'f' from 'scipy.linalg'")
    )
    assert "scipy.linalg has no f, which acme expects" in finding.message


def test_a_symptom_does_not_assert_a_cause():
    symptom, cause = first("a.o: undefined reference to `frobnicate'"), first("No space left on device")
    assert symptom.to_json()["certainty"] == "symptom" and "does not prove one cause" in symptom.message
    assert cause.to_json()["certainty"] == "cause" and "does not prove" not in cause.message


@pytest.mark.parametrize(
    ("path", "platform"),
    [(r"C:\Users\u\a.cc", "Windows"), ("D:/src/a.cc", "Windows"), ("/Users/u/a.cc", "macOS")],
)
def test_another_platform_is_named_and_gets_no_build_command(path, platform):
    finding = first(f"{path}:1:1: error: unknown type name 'uint8_t'")
    assert f"from {platform}" in finding.message and "tensorsmith build" not in finding.fix


@pytest.mark.parametrize("text", ["/mnt/c/Users/u/a.cc", "PATH=/opt/a:/usr/bin", "https://example.org/a"])
def test_linux_is_not_taken_for_another_platform(text):
    assert "This log is from" not in first(f"{text}\nNo space left on device").message


def test_a_rule_with_a_condition_needs_the_log_to_show_it():
    error = "ERROR: No matching distribution found for nvidia-nccl-cu12==2.19.3"
    assert first(f"Looking in c:\\venv\\lib\n{error}").cause == "gpu-unsupported-on-windows"
    assert first(error).cause == "python-version-unsupported"


def test_losing_the_gpu_does_not_hide_a_later_exception():
    findings = explain_text("Cannot dlopen some GPU libraries.\n" + traceback("a.py", "KeyError: 'x'"))
    assert [finding.cause for finding in findings] == ["cuda-library-missing", "unknown"]


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN6tflite9telemetry6ReportEP13TfLiteContext", "tflite::telemetry::Report"),
        ("_ZTIN6snappy4SinkE", "snappy::Sink"),
        ("_ZNK10tensorflow8OpKernel4nameEv", "tensorflow::OpKernel::name"),
        ("_ZSt9terminatev", "std::terminate"),
        ("TF_NewGraph", "TF_NewGraph"),
    ],
)
def test_demangling(symbol, name):
    assert owners.demangled(symbol) == name


def test_an_unknown_error_of_a_bazel_build_gets_the_faults_of_its_combination():
    log = (
        "ERROR: /src/tensorflow-2.20.0/tensorflow/core/BUILD:1:1: Compiling a.cc failed: (Exit 1)\n"
        "In file included from /usr/include/c++/14/vector:1:\n"
        "a.cc:1:1: error: something new\n"
        "FAILED: Build did NOT complete successfully\n"
    )
    fix = first(log).fix
    assert "TensorFlow 2.20 was tested with clang 18" in fix and "This log shows GCC 14" in fix
    assert "not to build with GCC" in fix
    assert "not to build with GCC" not in first(log.replace("2.20.0", "2.16.1")).fix
