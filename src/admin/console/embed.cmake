# Adds the console's files, as one C table, to VARVE_GENERATED_SOURCES.
set(CONSOLE_DIR ${CMAKE_CURRENT_LIST_DIR})
set(CONSOLE_TABLE ${CMAKE_BINARY_DIR}/generated/console_table.c)
file(GLOB_RECURSE CONSOLE_INPUTS CONFIGURE_DEPENDS ${CONSOLE_DIR}/*.html ${CONSOLE_DIR}/*.css
                                                   ${CONSOLE_DIR}/*.js ${CONSOLE_DIR}/*.svg)

add_custom_command(OUTPUT ${CONSOLE_TABLE}
                   COMMAND ${VARVE_PYTHON} -B -m tools.embed_console ${CONSOLE_TABLE} ${CONSOLE_DIR}
                           ${CONSOLE_INPUTS}
                   DEPENDS ${CONSOLE_INPUTS} ${CMAKE_SOURCE_DIR}/tools/embed_console.py
                   WORKING_DIRECTORY ${CMAKE_SOURCE_DIR} COMMENT "Embedding the console" VERBATIM)
list(APPEND VARVE_GENERATED_SOURCES ${CONSOLE_TABLE})
