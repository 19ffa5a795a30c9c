cmake_minimum_required(VERSION 3.22)
project(varve VERSION 0.1.0 LANGUAGES C)

option(VARVE_TESTS "Build the tests" OFF)
option(VARVE_BENCH "Build the benchmark's load program" OFF)
option(VARVE_FUZZ "Build for libFuzzer, which needs clang" OFF)
option(VARVE_SLOW_CHECKS "Check lock order and whole structures at run time" OFF)
set(VARVE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 VARVE_VERSION="${PROJECT_VERSION}"
                        VARVE_SLOW_CHECKS=$<BOOL:${VARVE_SLOW_CHECKS}>)
add_compile_options(-Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wformat=2 -Wno-missing-field-initializers -fno-omit-frame-pointer
                    -fmacro-prefix-map=${CMAKE_SOURCE_DIR}/=
                    -Wno-unused-parameter # Callbacks have fixed signatures.
                    # Messages for people are cut short on purpose.
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
add_link_options(LINKER:--as-needed)
if(VARVE_SANITIZE)
    add_compile_options(-fsanitize=${VARVE_SANITIZE} -fno-sanitize-recover=all)
    add_link_options(-fsanitize=${VARVE_SANITIZE})
else()
    include(tools/harden.cmake)
endif()
if(VARVE_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
                  libevent sqlite3 inih libisal libxxhash libzstd liblz4 snappy zlib libpcre2-8
                  expat jansson)
# Only their headers: the broker loads these when a bucket, TLS or a login needs them.
pkg_check_modules(LOADED_LIBRARIES REQUIRED libcurl>=7.66 libcrypto>=3 libssl>=3 cjose)

include(src/wire/generate.cmake)
include(src/admin/embed.cmake)
include(src/admin/console/embed.cmake)

file(GLOB_RECURSE CORE_SOURCES CONFIGURE_DEPENDS src/*.c)
list(FILTER CORE_SOURCES EXCLUDE REGEX "/src/(server/main\\.c$|cli/)")
add_library(varve_core STATIC ${CORE_SOURCES} ${VARVE_GENERATED_SOURCES})
target_include_directories(varve_core PUBLIC src ${CMAKE_BINARY_DIR}/generated)
target_link_libraries(varve_core PUBLIC PkgConfig::LIBRARIES Threads::Threads m ${CMAKE_DL_LIBS})
target_include_directories(varve_core SYSTEM PRIVATE ${LOADED_LIBRARIES_INCLUDE_DIRS})

add_executable(varved src/server/main.c)
target_link_libraries(varved PRIVATE varve_core)

file(GLOB_RECURSE CLI_SOURCES CONFIGURE_DEPENDS src/cli/*.c)
pkg_check_modules(CLI_LIBRARIES REQUIRED IMPORTED_TARGET rdkafka libcurl)
add_executable(varve ${CLI_SOURCES})
target_link_libraries(varve PRIVATE varve_core PkgConfig::CLI_LIBRARIES)

if(NOT VARVE_SANITIZE)
    add_subdirectory(packaging)
endif()
if(VARVE_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
if(VARVE_BENCH)
    add_subdirectory(bench)
endif()
