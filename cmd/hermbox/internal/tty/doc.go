// Package tty lends this process's terminal to a program in a sandbox, which is assumed hostile.
//
// The program never has the terminal's descriptor. What it shows passes through a filter, which lets by
// only the escape sequences that draw, and the questions whose answers the terminal itself words. When the
// loan ends, the modes that it set are undone, and the answers that are still to come are read and dropped,
// so that none is left for the caller's shell.
//
// [Output] is the same filter, with no questions let by, for a command that has no terminal of its own.
//
// That holds for a terminal that reads UTF-8, and not for output that reaches it through a pipe.
//
// A terminal that answers no question delays the end by five seconds, if the program asked one. Ctrl-C ends the
// program, but not a loop of the caller's shell around hermbox, as with ssh -t.
package tty
