#pragma once

#include "tools/cli/command.hpp"

// Each adds its subcommand to the root. main.cpp lists them in the order of --help.
namespace spillway::tools {

void add_serve(Command& root);
void add_run(Command& root);
void add_put(Command& root);
void add_get(Command& root);
void add_rm(Command& root);
void add_ls(Command& root);
void add_status(Command& root);
void add_top(Command& root);
void add_stores(Command& root);
void add_resize(Command& root);
void add_check(Command& root);
void add_flush(Command& root);
void add_backup(Command& root);
void add_stop(Command& root);
void add_plan(Command& root);
void add_replay(Command& root);
void add_bench(Command& root);

}  // namespace spillway::tools
