cmake_minimum_required(VERSION 3.20)
project(howdah VERSION 0.1.0 LANGUAGES C)

option(HOWDAH_TESTS "Build the unit tests" OFF)
option(HOWDAH_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(HOWDAH_BUNDLED "The libraries will travel with the program: see ./dev dist" OFF)
option(HOWDAH_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_C_COMPILER_LAUNCHER)
  set(CMAKE_C_COMPILER_LAUNCHER ${CCACHE})
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 HD_VERSION="${PROJECT_VERSION}"
                        HD_BUNDLED=$<BOOL:${HOWDAH_BUNDLED}>)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wno-missing-field-initializers -Wno-override-init -fstack-protector-strong)
if(HOWDAH_WERROR)
  add_compile_options(-Werror)
endif()
if(HOWDAH_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
# Static archives where the system has them: each shared library slows every start and fork.
set(USUAL_SUFFIXES ${CMAKE_FIND_LIBRARY_SUFFIXES})
list(PREPEND CMAKE_FIND_LIBRARY_SUFFIXES .a)
pkg_check_modules(LINKED REQUIRED IMPORTED_TARGET libevent_extra libevent_core jansson yaml-0.1
                  libprotobuf-c)
set(CMAKE_FIND_LIBRARY_SUFFIXES ${USUAL_SUFFIXES})
# Only the headers of these are used here. Linking them would add milliseconds to every start,
# so the code that needs one loads it: see src/base/late.h.
pkg_check_modules(LATE REQUIRED libcurl libcrypto expat libarchive libzstd krb5-gssapi libisal)

# src/X/y.proto is included as "X/y.pb-c.h". As system headers, those are neither warned of nor
# linted.
find_program(PROTOC_C protoc-c REQUIRED)
set(GENERATED ${CMAKE_BINARY_DIR}/generated)
file(GLOB_RECURSE PROTOS CONFIGURE_DEPENDS src/*.proto)
string(REPLACE ${PROJECT_SOURCE_DIR}/src/ ${GENERATED}/ MESSAGES "${PROTOS}")
list(TRANSFORM MESSAGES REPLACE "\\.proto$" .pb-c.h OUTPUT_VARIABLE MESSAGE_HEADERS)
list(TRANSFORM MESSAGES REPLACE "\\.proto$" .pb-c.c)
add_custom_command(OUTPUT ${MESSAGES} ${MESSAGE_HEADERS} DEPENDS ${PROTOS}
                   COMMAND ${PROTOC_C} -I${PROJECT_SOURCE_DIR}/src --c_out=${GENERATED} ${PROTOS})
set_source_files_properties(${MESSAGES} PROPERTIES COMPILE_OPTIONS -w)

file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS src/*.c)
list(FILTER SOURCES EXCLUDE REGEX "/src/cli/main\\.c$")
add_library(howdah_core STATIC ${SOURCES} ${MESSAGES})
target_include_directories(howdah_core PUBLIC src)
target_include_directories(howdah_core SYSTEM PUBLIC ${LATE_INCLUDE_DIRS} ${GENERATED})
target_link_libraries(howdah_core PUBLIC PkgConfig::LINKED Threads::Threads ${CMAKE_DL_LIBS})

# The program carries some Python and the web page inside it, as lists of bytes.
macro(read_bytes path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} BYTES HEX)
  string(REGEX REPLACE "(..)" "0x\\1," BYTES "${BYTES}")
endmacro()
foreach(path src/agent/sitecustomize.py src/agent/library_hooks.py src/agent/torch_hooks.py
             src/agent/metric_hooks.py src/agent/notebook.py
             src/agent/debugger_hook.py src/agent/fsspec_hooks.py
             python/howdah/_errors.py python/howdah/_files.py python/howdah/_hdfs.py
             python/howdah/_program.py python/howdah/_server.py python/howdah/filesystem.py
             python/howdah/_spark_driver.py src/experiment/tensorboard/board_app.py web/theme.css
             src/agent/preload/_howdah_import_log.py src/agent/preload/_howdah_source_check.py
             src/agent/preload/_howdah_preload.py src/agent/preload/_howdah_fork_server.py
             src/agent/preload/_howdah_quick_exit.py)
  cmake_path(GET path STEM name)
  read_bytes(${path})
  file(CONFIGURE OUTPUT generated/${name}.inc CONTENT "${BYTES}\n")
endforeach()
file(GLOB WEB CONFIGURE_DEPENDS web/*.html web/*.css web/*.js web/*.svg)
foreach(path ${WEB})
  cmake_path(GET path FILENAME name)
  read_bytes(${path})
  file(SIZE ${path} size)
  string(APPEND ASSETS "{\"/${name}\", (const unsigned char[]){${BYTES}}, ${size}},\n")
endforeach()
file(CONFIGURE OUTPUT generated/web.inc CONTENT "${ASSETS}")

add_executable(howdah src/cli/main.c)
target_link_libraries(howdah PRIVATE howdah_core)
add_custom_command(TARGET howdah POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E make_directory share/man/man1 share/bash-completion/completions
          share/zsh/site-functions share/fish/vendor_completions.d
  COMMAND howdah man > share/man/man1/howdah.1
  COMMAND howdah completions bash > share/bash-completion/completions/howdah
  COMMAND howdah completions zsh > share/zsh/site-functions/_howdah
  COMMAND howdah completions fish > share/fish/vendor_completions.d/howdah.fish)
if(SKBUILD)
  install(DIRECTORY ${CMAKE_BINARY_DIR}/share DESTINATION ${SKBUILD_DATA_DIR})
  # Once as the command, and once where the package finds it however it was installed.
  install(TARGETS howdah DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(TARGETS howdah DESTINATION howdah/bin)
else()
  install(TARGETS howdah)
  install(DIRECTORY ${CMAKE_BINARY_DIR}/share DESTINATION .)
endif()

if(HOWDAH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
