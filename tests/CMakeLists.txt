# Each FOLDER/NAME_test.c is a program and a test, labelled with its folder. The other C files of
# these folders form one library that all of them link.
set(SUITES unit model sim fuzz threads)

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

list(TRANSFORM SUITES APPEND "/*.c" OUTPUT_VARIABLE PATTERNS)
file(GLOB SUPPORT_SOURCES CONFIGURE_DEPENDS support/*.c ${PATTERNS})
list(FILTER SUPPORT_SOURCES EXCLUDE REGEX "_test\\.c$")
add_library(test_support STATIC ${SUPPORT_SOURCES})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC varve_core PkgConfig::CMOCKA)

foreach(SUITE ${SUITES})
    file(GLOB TEST_SOURCES CONFIGURE_DEPENDS ${SUITE}/*_test.c)
    foreach(SOURCE ${TEST_SOURCES})
        get_filename_component(NAME ${SOURCE} NAME_WE)
        add_executable(${NAME} ${SOURCE})
        target_link_libraries(${NAME} PRIVATE test_support)
        add_test(NAME ${NAME} COMMAND ${NAME})
        set_tests_properties(${NAME} PROPERTIES LABELS ${SUITE} TIMEOUT 3600)
    endforeach()
endforeach()

# The Python tests of the codec suite drive this program.
add_executable(codec_probe codec/probe.c ${CMAKE_BINARY_DIR}/generated/wire/printers.c)
target_include_directories(codec_probe PRIVATE .)
target_link_libraries(codec_probe PRIVATE varve_core)
target_compile_options(codec_probe PRIVATE -O0)

# The Python tests of the tiering suite drive this one.
add_executable(bucket_probe tiering/probe.c)
target_link_libraries(bucket_probe PRIVATE varve_core)

# Those of the cluster suite drive this one.
add_executable(etcd_probe cluster/etcd_probe.c)
target_link_libraries(etcd_probe PRIVATE test_support)

target_compile_definitions(settings_test PRIVATE SOURCE_DIR="${CMAKE_SOURCE_DIR}")
target_link_options(tls_network_test PRIVATE -Wl,--wrap=getaddrinfo)

file(GLOB WORKLOAD_SOURCES CONFIGURE_DEPENDS sim/workload/*.c)
add_library(workload STATIC ${WORKLOAD_SOURCES})
target_link_libraries(workload PUBLIC test_support)
target_link_libraries(simulation_test PRIVATE workload)
target_link_libraries(cluster_simulation_test PRIVATE workload)

# Every libFuzzer target, in one program. Other builds know of its files only so that they are linted.
file(GLOB FUZZER_SOURCES CONFIGURE_DEPENDS fuzz/targets/*.c)
add_executable(fuzzer EXCLUDE_FROM_ALL ${FUZZER_SOURCES}
               support/test.c support/sample_broker.c support/store_rig.c
               sim/content.c sim/disk.c sim/executor.c sim/fiber.c sim/host.c sim/volume.c)
target_include_directories(fuzzer PRIVATE .)
target_link_libraries(fuzzer PRIVATE varve_core PkgConfig::CMOCKA)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
