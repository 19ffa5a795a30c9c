# What `cmake --install` installs. make_packages.py makes the .deb and the tarball from that.
set(CMAKE_INSTALL_LIBDIR lib) # For the unit: systemd does not look in lib64.
include(GNUInstallDirs)

set(MADE ${CMAKE_CURRENT_BINARY_DIR})
set(SHARE ${CMAKE_INSTALL_DATADIR})

add_custom_command(OUTPUT varve.1 varved.8 varved.conf.5
                   COMMAND ${VARVE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/man_pages.py
                           $<TARGET_FILE:varved> $<TARGET_FILE:varve> ${MADE}
                   DEPENDS man_pages.py varved varve VERBATIM)
foreach(SHELL bash zsh fish)
    add_custom_command(OUTPUT varve.${SHELL} COMMAND varve completion ${SHELL} > varve.${SHELL}
                       DEPENDS varve VERBATIM)
endforeach()
add_custom_target(manuals ALL DEPENDS varve.1 varved.8 varved.conf.5 varve.bash varve.zsh varve.fish)

install(TARGETS varved varve)
install(FILES ${MADE}/varve.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${MADE}/varved.conf.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
install(FILES ${MADE}/varved.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES ${MADE}/varve.bash DESTINATION ${SHARE}/bash-completion/completions RENAME varve)
install(FILES ${MADE}/varve.zsh DESTINATION ${SHARE}/zsh/site-functions RENAME _varve)
install(FILES ${MADE}/varve.fish DESTINATION ${SHARE}/fish/vendor_completions.d)
install(FILES ../README.md ../LICENSE TYPE DOC)
install(DIRECTORY ../docs TYPE DOC)
install(DIRECTORY ../monitoring DESTINATION ${SHARE}/varve)
# Not in /etc, where a second install would overwrite the operator's settings.
install(FILES varved.conf DESTINATION ${SHARE}/varve)

# The unit names the program's path, and --prefix can change that after the build.
install(CODE "set(BINDIR [[${CMAKE_INSTALL_BINDIR}]])
              get_filename_component(PREFIX \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
              get_filename_component(BINDIR \"\${BINDIR}\" ABSOLUTE BASE_DIR \"\${PREFIX}\")
              configure_file([[${CMAKE_CURRENT_SOURCE_DIR}/varve.service.in]]
                             [[${MADE}/varve.service]] @ONLY)")
install(FILES ${MADE}/varve.service DESTINATION lib/systemd/system)
