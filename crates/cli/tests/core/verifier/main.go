// Command verifier checks hearthgate's proofs with Go's own transparency-log packages, and none of hearthgate's code.
//
//	verifier receipt KEY RECEIPT                prints the entry
//	verifier consistency KEY OLD NEW PROOF      OLD and NEW are checkpoints
//
// KEY is what `hearthgate log key` prints. The other arguments are files.
package main

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	usage := errors.New("usage: verifier receipt KEY RECEIPT | consistency KEY OLD NEW PROOF")
	if len(args) < 2 {
		return usage
	}
	key, err := note.NewVerifier(args[1])
	if err != nil {
		return err
	}
	var texts []string
	for _, path := range args[2:] {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		texts = append(texts, string(text))
	}
	switch {
	case args[0] == "receipt" && len(texts) == 1:
		return receipt(key, texts[0])
	case args[0] == "consistency" && len(texts) == 3:
		return consistency(key, texts[0], texts[1], texts[2])
	}
	return usage
}

// receipt checks a c2sp.org/tlog-proof whose extra line holds the entry.
func receipt(key note.Verifier, text string) error {
	head, signed, _ := strings.Cut(text, "\n\n")
	lines := strings.Split(head, "\n")
	if len(lines) < 3 || lines[0] != "c2sp.org/tlog-proof@v1" ||
		!strings.HasPrefix(lines[1], "extra ") || !strings.HasPrefix(lines[2], "index ") {
		return errors.New("not a receipt")
	}
	entry, err := base64.StdEncoding.DecodeString(lines[1][len("extra "):])
	if err != nil {
		return err
	}
	index, err := strconv.ParseInt(lines[2][len("index "):], 10, 64)
	if err != nil {
		return err
	}
	proof, err := hashes(lines[3:])
	if err != nil {
		return err
	}
	tree, err := checkpoint(key, signed)
	if err != nil {
		return err
	}
	if err := tlog.CheckRecord(proof, tree.N, tree.Hash, index, tlog.RecordHash(entry)); err != nil {
		return err
	}
	_, err = os.Stdout.Write(entry)
	return err
}

func consistency(key note.Verifier, oldText, newText, proofText string) error {
	old, err := checkpoint(key, oldText)
	if err != nil {
		return err
	}
	tree, err := checkpoint(key, newText)
	if err != nil {
		return err
	}
	proof, err := hashes(strings.Fields(proofText))
	if err != nil {
		return err
	}
	return tlog.CheckTree(proof, tree.N, tree.Hash, old.N, old.Hash)
}

// checkpoint opens a c2sp.org/tlog-checkpoint of the log that the key is named for.
func checkpoint(key note.Verifier, text string) (tlog.Tree, error) {
	opened, err := note.Open([]byte(text), note.VerifierList(key))
	if err != nil {
		return tlog.Tree{}, err
	}
	origin, rest, _ := strings.Cut(opened.Text, "\n")
	if origin != key.Name() {
		return tlog.Tree{}, errors.New("the checkpoint is of another log")
	}
	// ParseTree knows only the origin of Go's own log.
	return tlog.ParseTree([]byte("go.sum database tree\n" + rest))
}

func hashes(lines []string) ([]tlog.Hash, error) {
	var all []tlog.Hash
	for _, line := range lines {
		hash, err := tlog.ParseHash(line)
		if err != nil {
			return nil, err
		}
		all = append(all, hash)
	}
	return all, nil
}
