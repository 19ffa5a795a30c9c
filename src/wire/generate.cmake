# Generates the message codecs and sets VARVE_GENERATED_SOURCES. It runs when the build is
# configured, so editors and linters find the headers before anything is compiled.
find_program(VARVE_PYTHON python3 REQUIRED)

set(WIRE_TABLES ${CMAKE_SOURCE_DIR}/src/wire/messages)
set(WIRE_OUTPUT ${CMAKE_BINARY_DIR}/generated/wire)
file(GLOB WIRE_TABLE_FILES CONFIGURE_DEPENDS ${WIRE_TABLES}/*.msg)
file(GLOB WIRE_GENERATOR_FILES CONFIGURE_DEPENDS ${CMAKE_SOURCE_DIR}/tools/wiregen/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${WIRE_TABLE_FILES}
                                                               ${WIRE_GENERATOR_FILES})

execute_process(COMMAND ${VARVE_PYTHON} -B -m tools.wiregen ${WIRE_TABLES} ${WIRE_OUTPUT}
                WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)

set(VARVE_GENERATED_SOURCES ${WIRE_OUTPUT}/api_table.c)
foreach(TABLE_FILE ${WIRE_TABLE_FILES})
    get_filename_component(TABLE ${TABLE_FILE} NAME_WE)
    list(APPEND VARVE_GENERATED_SOURCES ${WIRE_OUTPUT}/${TABLE}_messages.c)
endforeach()
