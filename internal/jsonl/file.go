package jsonl

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// chunkBytes holds most session files in one read.
const chunkBytes = 256 << 10

// readBuffers are reused between files, of which one scan reads thousands.
type readBuffers struct{ chunk, partial []byte }

var bufferPool = sync.Pool{New: func() any { return &readBuffers{chunk: make([]byte, chunkBytes)} }}

var headerPool = sync.Pool{New: func() any { return new([]byte) }}

// ReadFile splits the file at path from s.Offset to its end, and calls Flush. Offsets in
// a UTF-16 file count its bytes as UTF-8. The caller checks that s.Offset is still a line's start.
func (s *Splitter) ReadFile(ctx context.Context, path string) error {
	file, err := OpenFile(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if s.Offset == 0 {
		return s.ReadAll(ctx, file)
	}
	var mark [2]byte
	if _, err := file.ReadAt(mark[:], 0); err == nil && isUTF16(mark[:]) {
		decoded := decodeUTF16(file)
		if _, err := io.CopyN(io.Discard, decoded, s.Offset); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		return s.ReadAll(ctx, decoded)
	}
	if _, err := file.Seek(s.Offset, io.SeekStart); err != nil {
		return err
	}
	return s.ReadAll(ctx, file)
}

// ReadAll splits reader to its end, and calls Flush. Input that begins with a UTF-16 byte order mark is decoded.
func (s *Splitter) ReadAll(ctx context.Context, reader io.Reader) error {
	buffers := bufferPool.Get().(*readBuffers)
	chunk := buffers.chunk
	s.partial = append(buffers.partial[:0], s.partial...)
	defer func() {
		s.Flush()
		buffers.partial, s.partial = s.partial, nil
		bufferPool.Put(buffers)
	}()
	for first := true; ctx.Err() == nil; first = false {
		count, err := io.ReadFull(reader, chunk)
		if first && isUTF16(chunk[:count]) {
			reader = decodeUTF16(io.MultiReader(bytes.NewReader(bytes.Clone(chunk[:count])), reader))
			continue
		}
		_, _ = s.Write(chunk[:count]) // it never fails
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// ReadHeader returns up to the first maxBytes of the file at path. Text is returned as UTF-8 without a byte order mark.
func ReadHeader(path string, maxBytes int) ([]byte, error) {
	return readHeaderInto(path, make([]byte, maxBytes))
}

// ParseHeader returns the result of parse for what [ReadHeader] returns, which is empty with an error. parse must not retain header.
func ParseHeader[T any](path string, maxBytes int, parse func(header []byte) T) (T, error) {
	buffer := headerPool.Get().(*[]byte)
	defer headerPool.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], maxBytes)
	header, err := readHeaderInto(path, (*buffer)[:maxBytes])
	return parse(header), err
}

// readHeaderInto reads up to len(header) bytes. The result can share memory with header.
func readHeaderInto(path string, header []byte) ([]byte, error) {
	file, err := OpenFile(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	count, err := file.ReadAt(header, 0)
	if header = header[:count]; isUTF16(header) {
		return io.ReadAll(decodeUTF16(bytes.NewReader(header)))
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return bytes.TrimPrefix(header, []byte("\ufeff")), err
}

// OpenFile does not block on a FIFO. For a regular file, O_NONBLOCK has no effect but to save four system calls.
func OpenFile(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// isUTF16 detects how PowerShell saves what is redirected to a file.
func isUTF16(start []byte) bool {
	return bytes.HasPrefix(start, []byte{0xff, 0xfe}) || bytes.HasPrefix(start, []byte{0xfe, 0xff})
}

func decodeUTF16(reader io.Reader) io.Reader {
	return transform.NewReader(reader, unicode.BOMOverride(transform.Nop))
}
