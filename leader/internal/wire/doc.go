// Package wire holds the messages that leader sends, replicates and stores.
package wire
