/* commands.h: the subcommands of `millrace`. Each takes its own name as argv[0] and returns the
 * exit status. */
#pragma once

int command_cat(int argc, char **argv);
int command_convert(int argc, char **argv);
int command_hosts(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_muster(int argc, char **argv);
int command_preview(int argc, char **argv);
int command_read(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_shutdown(int argc, char **argv);
int command_status(int argc, char **argv);
int command_train(int argc, char **argv);
int command_unit(int argc, char **argv);
