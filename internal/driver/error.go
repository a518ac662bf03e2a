package driver

import (
	"errors"

	"stompgate/internal/failure"
	"stompgate/internal/message"
)

// Progress is how far failed work got.
type Progress uint8

const (
	// OutcomeUnknown means that any part of the work may have taken effect, but never an ack without its sends.
	OutcomeUnknown Progress = iota
	// NotSent means that the broker saw none of the work, so it can be tried again as it is.
	NotSent
	// Refused means that none of the work took effect, and that it is over.
	Refused
)

// Error is a failure of work, with how far that work got.
type Error struct {
	Progress Progress
	Cause    *failure.Error
}

// Fail makes an Error with a formatted detail.
func Fail(progress Progress, code failure.Code, format string, args ...any) *Error {
	return &Error{Progress: progress, Cause: failure.New(code, format, args...)}
}

func (e *Error) Error() string { return e.Cause.Detail }
func (e *Error) Unwrap() error { return e.Cause }

// At returns a copy that blames the operation at index.
func (e *Error) At(index int) *Error {
	return &Error{Progress: e.Progress, Cause: failure.At(index, e.Cause)}
}

// ProgressOf is OutcomeUnknown for an error that does not say, since only that is true whatever happened.
func ProgressOf(err error) Progress {
	if failed, ok := errors.AsType[*Error](err); ok {
		return failed.Progress
	}
	return OutcomeUnknown
}

// ErrDefect is the failure of work during which the gateway panicked.
var ErrDefect = Fail(OutcomeUnknown, failure.OutcomeUnknown,
	"The gateway has a defect, and its log has the details. Any part of this work may have taken effect, but no ack without its sends.")

// SourceDeleted is what receivers are told when their queue or subscription is deleted under them.
func SourceDeleted(source message.Source) error {
	return failure.New(failure.SourceDeleted, "%q was deleted on the broker. Receiving from it again creates it anew.", source.Name())
}
