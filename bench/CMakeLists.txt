pkg_check_modules(RDKAFKA REQUIRED IMPORTED_TARGET rdkafka)

file(GLOB LOAD_SOURCES CONFIGURE_DEPENDS load/*.c)
add_executable(varve-load ${LOAD_SOURCES})
target_link_libraries(varve-load PRIVATE varve_core PkgConfig::RDKAFKA)
