# The native libraries and their tests, for Bazel users. `pip install .` builds the same ones.

COPTS = [
    "-std=c++17",
    "-O3",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-fvisibility=hidden",
    "-fopenmp-simd",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-ffp-contract=fast",
]

cc_library(
    name = "algorithms",
    srcs = glob(["custom_ops/*.cc"]),
    hdrs = glob(["custom_ops/*.h"]),
    copts = COPTS,
    linkopts = ["-pthread"],
    linkstatic = True,  # Its symbols are hidden.
    visibility = ["//visibility:public"],
)

# TensorFlow is not linked: its symbols are found when the library is loaded.
cc_binary(
    name = "libtfasr.so",
    srcs = glob(["custom_ops/tensorflow/*"]),
    copts = COPTS,
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [":algorithms"],
)

cc_binary(
    name = "libsearch.so",
    srcs = glob(["custom_ops/search/*"]),
    copts = COPTS,
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [":algorithms"],
)

cc_test(
    name = "ops_test",
    size = "small",
    srcs = [
        "custom_ops/tests/ops_test.cc",
        "custom_ops/tests/testing.h",
    ],
    copts = COPTS,
    deps = [":algorithms"],
)

cc_test(
    name = "search_test",
    size = "small",
    srcs = glob([
        "custom_ops/search/*",
        "custom_ops/tests/search_*",
    ]) + ["custom_ops/tests/testing.h"],
    copts = COPTS,
    deps = [":algorithms"],
)
