/** Pacing of outgoing HTTP calls. */
package io.floodweir.spring.client;
