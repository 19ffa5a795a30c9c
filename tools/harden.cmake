# Makes a bug harder to exploit. Builds with a sanitizer go without, as its checks are stronger.
include(CheckCCompilerFlag)
include(CheckPIESupported)

check_pie_supported()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Our libraries go only into programs. Code for a shared library would be slower.
set(CMAKE_C_COMPILE_OPTIONS_PIC ${CMAKE_C_COMPILE_OPTIONS_PIE})

add_compile_options(-fstack-protector-strong)
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack)

# Not every compiler and processor has these.
foreach(FLAG -fstack-clash-protection -fcf-protection -mbranch-protection=standard)
    string(MAKE_C_IDENTIFIER "HAS${FLAG}" RESULT)
    check_c_compiler_flag("-Werror ${FLAG}" ${RESULT})
    if(${RESULT})
        add_compile_options(${FLAG})
    endif()
endforeach()

# glibc checks the sizes of buffers only in optimised code, and warns in any other.
if(CMAKE_C_FLAGS MATCHES "-O[1-3s]" OR CMAKE_BUILD_TYPE MATCHES "Rel")
    add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()
