// Package receiving checks, from outside and on every broker, that the gateway holds only what was asked for and
// destroys nothing.
//
// With STOMPGATE_TEST_RELEASE=1 it runs the released binary instead, to show which tests can tell the two apart.
package receiving
